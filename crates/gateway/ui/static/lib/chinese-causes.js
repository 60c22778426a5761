// The sentences of `downpour why` in Chinese, by cause.

import { bytes, duration, whole } from "./text.js";

/** @typedef {Record<string, string | number>} Values */

/** @param {string | number | undefined} seconds */
const time = (seconds) => duration(Number(seconds) * 1000);
/** @param {string | number | undefined} text */
const aside = (text) => (text ? `（${text}）` : "");
/** @param {Values} values */
const behind = ({ lag, unit }) => {
  if (unit === "seconds") return `的事件时间比其他分区落后 ${time(lag)}`;
  return `积压了 ${unit === "bytes" ? bytes(Number(lag)) : `${whole(Number(lag))} 条消息`}`;
};

/** @type {Record<string, string>} */
const STATES = { killed: "终止", rebalancing: "重新均衡", upgrading: "升级" };

/** @type {Record<string, (values: Values) => string>} */
export const causes = {
  healthy: ({ rate }) => `作业运行顺畅，${rate ? `每秒处理 ${whole(Number(rate))} 条记录` : "跟得上它的输入"}。`,
  idle: ({ seconds }) => `作业已有 ${time(seconds)}没有读到输入；如果本应有数据，请检查发送方。`,
  starting: () => "作业正在启动，请稍候。",
  finished: () => "作业已读完全部输入，并发布了输出。",
  paused: () => "作业已暂停；恢复后才会继续读取输入。",
  stopped: ({ state }) => `作业正在${STATES[String(state)] ?? `变更${aside(state)}`}，请稍候。`,
  failed: ({ error }) => `作业已失败${aside(error)}；请排除原因，详情见日志。`,
  no_slots: ({ needed, free }) =>
    `作业还需要 ${needed} 个槽位，而集群只有 ${free} 个空闲；请增加 supervisor、终止其他作业，或减少此作业的 worker。`,
  worker_down: ({ worker, error }) => `worker ${worker} 没有响应${aside(error)}；请检查它的主机和日志。`,
  blocked_sink: ({ output, seconds, error }) =>
    `输出“${output}”已阻塞至少 ${time(seconds)}${aside(error)}；请检查它写入的系统。`,
  slow_sink: ({ output, percent }) =>
    `输出“${output}”有 ${percent}% 的时间处于繁忙状态，是作业的瓶颈；请提升目标系统的速度，或减少写入的行数。`,
  failing_checkpoint: ({ checkpoint, seconds, error }) =>
    `检查点 ${checkpoint} 过了 ${time(seconds)}仍未保存${aside(error)}，精确一次的输出在等待它；请检查检查点存储。`,
  outage: ({ operator, seconds, error }) =>
    `“${operator}”已等待 ${time(seconds)}${aside(error)}；恢复该系统后，作业会自动继续。`,
  slow_operator: ({ operator, percent }) =>
    `“${operator}”有 ${percent}% 的时间处于繁忙状态，是作业的瓶颈；请减少它的工作量，或增加线程、任务或 worker。`,
  hot_key: ({ operator, percent, threads }) =>
    `热点键使“${operator}”有 ${percent}% 的行集中在 ${threads} 个线程中的一个，增加线程无济于事；请在样本中找出该键，将它拆分或改用更细的键。`,
  overloaded: ({ percent }) =>
    `作业的线程有 ${percent}% 的时间处于繁忙状态，负载分散在多个算子上；请增加线程或 worker，或换用更空闲的主机。`,
  all_bad: ({ operator, percent, reason }) =>
    `“${operator}”有 ${percent}% 的行是坏记录${aside(reason)}；请查看死信，并修正输入或作业。`,
  all_late: ({ operator, percent }) =>
    `“${operator}”有 ${percent}% 的行在窗口关闭后才到达；请加大水位线的延迟，或查找时钟偏快的发送方。`,
  all_filtered: ({ operator }) => `“${operator}”过滤掉了所有的行；如果本应有行通过，请对照输入样本检查它的条件。`,
  tuples_failing: ({ operator, percent }) =>
    `“${operator}”有 ${percent}% 的元组失败或超时；请查看作业的错误和消息超时设置。`,
  silent_partition: ({ input, partition, seconds, operator }) =>
    `“${input}”的分区“${partition}”已有 ${time(seconds)}没有数据，使“${operator}”的窗口无法关闭；请检查它的发送方，或调低输入的 idleTimeout。`,
  lagging_partition: (values) =>
    `“${values.input}”的分区“${values.partition}”${behind(values)}；请等待它追上，或检查它的发送方和链路。`,
  window_waiting: ({ operator, closes_at, watermark, seconds, moving }) => {
    if (moving) return `作业运行正常：按事件时间，下一个窗口将在 ${time(seconds)}后关闭。`;
    const gap = watermark ? `目前还差 ${time(seconds)}` : "而水位线尚未启动";
    const advice = "除非设置 advanceWhenIdle，否则只有更新的行才能推进水位线";
    return `“${operator}”要等水位线到达 ${closes_at} 才有下一个结果，${gap}；${advice}。`;
  },
};
