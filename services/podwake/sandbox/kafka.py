"""One Apache Kafka node in KRaft mode, run from its Maven jars."""

import os
from collections.abc import Mapping
from pathlib import Path

from podwake.sandbox.jars import java, kafka_jars
from podwake.sandbox.process import Process, run

_JVM_FLAGS = (
    "-Xms384m",
    # With a smaller young generation, long-polling fetches are promoted and cause full collections.
    "-Xmn192m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


class Kafka(Process):
    def __init__(
        self, directory: Path, port: int, controller_port: int, properties: Mapping[str, str]
    ) -> None:
        self.bootstrap = f"127.0.0.1:{port}"
        self._data = directory / "kafka"
        self._config = directory / "kafka.properties"
        self._java = [java(), *_JVM_FLAGS, "-cp", f"{kafka_jars()}/*"]
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://127.0.0.1:{controller_port}",
            "log.dirs": self._data.name,
            "offsets.topic.replication.factor": "1",
            "offsets.topic.num.partitions": "4",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "log.cleaner.dedupe.buffer.size": str(8 << 20),
            "fetch.purgatory.purge.interval.requests": "100",
            "metadata.max.idle.interval.ms": "0",  # a lone node need not log that it is alive
            "group.initial.rebalance.delay.ms": "0",
        }
        for key, value in properties.items():
            # Clients and the controller rely on our listeners, so a caller's come on top.
            extends = key == "listeners"
            self.properties[key] = f"{self.properties[key]},{value}" if extends else value
        super().__init__(
            "Kafka",
            [*self._java, "kafka.Kafka", self._config],
            directory / "kafka.log",
            ready="Kafka Server started",
            cwd=directory,
        )

    def start(self, timeout: float = 120) -> None:
        self._config.write_text("".join(f"{k}={v}\n" for k, v in self.properties.items()))
        if not (self._data / "meta.properties").exists():
            storage = [*self._java, "kafka.tools.StorageTool", "format", "-c", self._config]
            cluster_id = f"--cluster-id={os.urandom(11).hex()}"
            run("Formatting Kafka's storage", [*storage, cluster_id], cwd=self._config.parent)
        super().start(timeout)
