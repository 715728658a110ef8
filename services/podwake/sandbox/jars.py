"""Java, and Apache Kafka's jars, which Maven fetches."""

import os
import re
import shutil
import ssl
import subprocess
import warnings
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from podwake.sandbox.process import run
from podwake.sandbox.tools import cache_dir, install_once, is_installed, tool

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


def java() -> str | Path:
    return _host_java() or tool("java")


def kafka_jars() -> Path:
    target = cache_dir() / f"kafka-{VERSION}"
    if is_installed(target):
        return target
    host_maven = shutil.which("mvn") if _host_java() else None
    maven = host_maven or tool("mvn")

    def fetch(into: Path, _advance: object) -> None:
        (into / "pom.xml").write_text(_POM)
        options = "--batch-mode", "--quiet", "-DoutputDirectory=.", "-DincludeScope=runtime"
        repository = f"-Dmaven.repo.local={cache_dir() / 'maven-repository'}"
        env = dict(os.environ)
        if not host_maven:
            env["JAVA_HOME"] = str(Path(maven).parents[1] / "lib" / "jvm")
            env["MAVEN_OPTS"] = f"{_trust_options(into)} {env.get('MAVEN_OPTS', '')}"
        run("Maven", [maven, *options, repository, _COPY_JARS], cwd=into, env=env)

    return install_once("kafka", target, fetch)


@cache
def _host_java() -> str | None:
    """The user's own Java if Kafka runs on it: it carries their certificates."""
    if java := shutil.which("java"):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
        if (major := re.search(r'version "(\d+)', banner.stderr)) and int(major[1]) >= 17:
            return java
    return None


def _trust_options(directory: Path) -> str:
    """Make conda-forge's Java trust the CAs that Python does, such as a company proxy's."""
    if not (authorities := ssl.create_default_context().get_ca_certs(binary_form=True)):
        return ""
    with warnings.catch_warnings(action="ignore"):  # Some old authorities violate the standard.
        loaded = [x509.load_der_x509_certificate(der) for der in authorities]
    entries = [pkcs12.PKCS12Certificate(c, b"%d" % n) for n, c in enumerate(loaded)]
    (directory / "trust.p12").write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
    return "-Djavax.net.ssl.trustStore=trust.p12"
