"""One Apache Kafka node in KRaft mode, run from its Maven jars."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from podwake.sandbox.process import Process, run
from podwake.sandbox.tools import cache_dir, install_once, tool

VERSION = "4.1.1"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>podwake</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

_JVM_FLAGS = (
    "-Xms128m",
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


@cache
def _host_java() -> str | None:
    """The user's own Java if Kafka runs on it: it carries their certificates."""
    if java := shutil.which("java"):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
        if (major := re.search(r'version "(\d+)', banner.stderr)) and int(major[1]) >= 17:
            return java
    return None


def _jars() -> Path:
    target = cache_dir() / f"kafka-{VERSION}"
    if (target / ".installed").exists():
        return target
    env = dict(os.environ)
    maven: str | Path | None = shutil.which("mvn") if _host_java() else None
    if maven is None:
        maven = tool("mvn")
        env["JAVA_HOME"] = str(maven.parents[1] / "lib" / "jvm")

    def fetch(into: Path, _advance: object) -> None:
        (into / "pom.xml").write_text(_POM)
        options = "--batch-mode", "--quiet", "-DoutputDirectory=.", "-DincludeScope=runtime"
        run("Maven", [maven, *options, _COPY_JARS], cwd=into, env=env)

    return install_once("kafka", target, fetch)


class Kafka(Process):
    def __init__(
        self, directory: Path, port: int, controller_port: int, properties: Mapping[str, str]
    ) -> None:
        self.bootstrap = f"127.0.0.1:{port}"
        self._data = directory / "kafka"
        self._config = directory / "kafka.properties"
        self._java = [_host_java() or tool("java"), *_JVM_FLAGS, "-cp", f"{_jars()}/*"]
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
