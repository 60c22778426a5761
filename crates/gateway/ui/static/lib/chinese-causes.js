// The sentences of `downpour why` in Chinese, by cause.

import { bytes, duration, short, whole } from "./text.js";

/** @typedef {Record<string, string | number>} Values */

/** @param {string | number | undefined} seconds */
const time = (seconds) => duration(Number(seconds) * 1000);
/** @param {string | number | undefined} text */
const aside = (text) => (text ? `（${text}）` : "");
/** @param {Values} values */
const lag = ({ lag, unit }) =>
  unit === "bytes" ? bytes(Number(lag)) : unit === "seconds" ? time(lag) : `${whole(Number(lag))} 条消息`;

/** @type {Record<string, (values: Values) => string>} */
export const causes = {
  healthy: ({ rate }) => `作业运行顺畅，每秒读取 ${short(Number(rate))} 条记录。`,
  idle: ({ seconds }) => `作业没有受阻，只是已有 ${time(seconds)}没有收到输入。`,
  starting: () => "作业正在启动，请稍候。",
  finished: () => "所有输入均已结束，输出已全部发布。",
  paused: () => "作业已暂停；恢复后才会继续读取输入。",
  stopped: ({ state }) => `作业没有在运行${aside(state)}；如需继续，请重新提交。`,
  failed: ({ error }) => `作业已失败${aside(error)}；请排除原因后重新启动。`,
  no_slots: ({ needed, free }) =>
    `作业需要 ${needed} 个槽位，但只有 ${free} 个空闲；请增加 supervisor，或通过重新均衡减少 worker。`,
  worker_down: ({ worker, error }) => `worker ${worker} 没有在运行${aside(error)}；请查看它的日志。`,
  blocked_sink: ({ output, seconds, error }) =>
    `输出“${output}”已阻塞 ${time(seconds)}${aside(error)}；请检查它的目标系统。`,
  slow_sink: ({ output, percent }) => `输出“${output}”有 ${percent}% 的时间在拖慢作业；请提升目标系统的写入能力。`,
  failing_checkpoint: ({ checkpoint, seconds, error }) =>
    `检查点 ${checkpoint} 已有 ${time(seconds)}未能完成${aside(error)}；请检查检查点存储。`,
  outage: ({ operator, seconds, error }) =>
    `“${operator}”已有 ${time(seconds)}连不上它依赖的系统${aside(error)}；请检查该系统。`,
  slow_operator: ({ operator, percent }) =>
    `“${operator}”有 ${percent}% 的时间处于繁忙状态，是作业的瓶颈；请增加线程，或减少它的工作量。`,
  hot_key: ({ operator, percent, threads }) =>
    `“${operator}”存在热点键：${percent}% 的行集中在 ${threads} 个线程中的一个；请改用分布更均匀的键。`,
  all_bad: ({ operator, percent, reason }) =>
    `“${operator}”有 ${percent}% 的记录是坏记录${aside(reason)}；请查看死信，并修正输入或作业。`,
  all_late: ({ operator, percent }) => `到达“${operator}”的行有 ${percent}% 已迟到；请检查时间戳，或加大水位线的延迟。`,
  all_filtered: ({ operator }) => `“${operator}”过滤掉了所有的行；请检查它的条件。`,
  silent_partition: ({ input, partition, seconds, operator }) =>
    `输入“${input}”的分区 ${partition} 已有 ${time(seconds)}没有数据，导致“${operator}”的窗口无法关闭；请检查它的生产者，或设置空闲超时。`,
  lagging_partition: (values) =>
    `输入“${values.input}”的分区 ${values.partition} 落后 ${lag(values)}；请等待它追上，或增加线程。`,
  window_waiting: ({ operator, closes_at, watermark }) =>
    `“${operator}”的窗口要等水位线到达 ${closes_at} 才会关闭${aside(watermark && `现为 ${watermark}`)}；收到时间更晚的记录后即会输出。`,
};
