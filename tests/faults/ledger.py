"""Feeds numbers to the jobs, and checks each record of their output as it appears.

Number n goes to bucket n % BUCKETS, and a bucket to one partition. A job emits each number with how many its bucket has
had, which for an exact job is n // BUCKETS + 1.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from waiting import Failure, demand, wait_for

JOBS = ("cql", "stream", "topology")
BUCKETS = 997
PARTITIONS = 3


@dataclass
class Account:
    is_exact: bool
    # Every number below this has appeared.
    complete: int = 0
    ahead: set[int] = field(default_factory=set)
    repeats: int = 0
    highest_counts: dict[int, int] = field(default_factory=dict)

    def enter(self, number: int, seen: int) -> None:
        if self.is_exact:
            demand(seen == number // BUCKETS + 1, f"counted {number} as its bucket's record {seen}")
        bucket = number % BUCKETS
        self.highest_counts[bucket] = max(seen, self.highest_counts.get(bucket, 0))
        if number < self.complete or number in self.ahead:
            demand(not self.is_exact, f"repeated {number}")
            self.repeats += 1
            return
        self.ahead.add(number)
        while self.complete in self.ahead:
            self.ahead.remove(self.complete)
            self.complete += 1

    def close(self, total: int) -> None:
        demand(self.complete == total and not self.ahead, f"has not exactly the numbers below {total}")
        for bucket, count in self.highest_counts.items():
            demand(count >= len(range(bucket, total, BUCKETS)), f"lost state: bucket {bucket} counted only {count}")


class Ledger:
    def __init__(self, brokers: str, rate: int, jobs: Sequence[str]) -> None:
        self.accounts = {job: Account(is_exact=job != "topology") for job in jobs}
        self.sent = 0
        self._rate = rate
        self._failure: str | None = None
        self._stop_sending = threading.Event()
        self._ends_reached: dict[str, int] = {}
        self._longest_pause = 0.0
        quiet = logging.getLogger("kafka")
        quiet.disabled = True
        self._client: dict[str, Any] = {"bootstrap.servers": brokers, "logger": quiet}
        admin = AdminClient(self._client)
        topics = [NewTopic("numbers", PARTITIONS), *(NewTopic(job, 1) for job in jobs)]
        for made in admin.create_topics(topics, request_timeout=120).values():
            made.result()
        self._producer = Producer(self._client | {"enable.idempotence": True})
        reading = {"group.id": "ledger", "enable.auto.commit": False, "isolation.level": "read_committed"}
        reading |= {"enable.partition.eof": True, "fetch.wait.max.ms": 100}
        self._consumer = Consumer(self._client | reading)
        self._consumer.assign([TopicPartition(job, 0, OFFSET_BEGINNING) for job in jobs])
        self._sender = self._spawn(self._send)
        self._spawn(self._read)

    def _spawn(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._failure = str(error) if isinstance(error, Failure) else f"the ledger broke: {error!r}"

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _send(self) -> None:
        def delivered(error: KafkaError | None, _: Message) -> None:
            demand(error is None, f"Kafka did not take a number: {error}")

        while not self._stop_sending.wait(0.1):
            for _ in range(max(1, self._rate // 10)):
                bucket = self.sent % BUCKETS
                record = json.dumps({"n": self.sent, "bucket": bucket})
                self._producer.produce("numbers", record, partition=bucket % PARTITIONS, on_delivery=delivered)
                self.sent += 1
            self._producer.poll(0)
        self._producer.flush()

    def _read(self) -> None:
        heard: dict[str, float] = {}
        while True:
            for message in self._consumer.consume(10_000, 0.1):
                job, error, now = message.topic() or "", message.error(), time.monotonic()
                if not error:
                    self._longest_pause, heard[job] = max(self._longest_pause, now - heard.get(job, now)), now
                    row = json.loads(message.value() or b"")
                    try:
                        self.accounts[job].enter(row["n"], row["seen"])
                    except Failure as failure:
                        raise Failure(f"{job} {failure}, at offset {message.offset()} of its output") from None
                elif error.code() == KafkaError._PARTITION_EOF:
                    self._ends_reached[job] = message.offset() or 0

    def has_reached(self, mark: int) -> bool:
        demand(self._failure is None, self._failure or "")
        return all(account.complete >= mark for account in self.accounts.values())

    def catch_up(self) -> float:
        """Waits until each job has emitted a number that is yet to be sent, and all before it. Returns the seconds."""
        began, mark = time.monotonic(), self.sent + (not self._stop_sending.is_set())
        try:
            wait_for(f"the numbers below {mark}", lambda: self.has_reached(mark))
        except Failure as failure:
            places = ", ".join(f"{job} {each.complete} (+{len(each.ahead)})" for job, each in self.accounts.items())
            raise Failure(f"{failure}; the first that each lacks (and how many later ones it has): {places}") from None
        return time.monotonic() - began

    def drain(self) -> None:
        self._stop_sending.set()
        self._sender.join()
        self.catch_up()

    def close(self) -> None:
        """Once the jobs are gone: reads their output to its end, in case a repeat is still on its way."""
        # The reader's consumer serves one thread at a time, and is never free.
        asker = Consumer(self._client | {"group.id": "ledger", "isolation.level": "read_uncommitted"})
        ends = {job: asker.get_watermark_offsets(TopicPartition(job, 0), timeout=120)[1] for job in self.accounts}
        asker.close()

        def is_read() -> bool:
            return self.has_reached(0) and all(self._ends_reached.get(job, 0) >= end for job, end in ends.items())

        wait_for("the end of the output", is_read)
        for job, account in self.accounts.items():
            try:
                account.close(self.sent)
            except Failure as failure:
                raise Failure(f"{job} {failure}") from None

    def take_longest_pause(self) -> float:
        """The most seconds for which any job's output has stood still since the last call."""
        pause, self._longest_pause = self._longest_pause, 0.0
        return pause
