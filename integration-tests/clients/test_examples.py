"""Runs everything in examples/ against a live cluster, and checks what it prints."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
JDBC_DRIVER = "org.apache.arrow:flight-sql-jdbc-driver:18.3.0"
TOP_THREE = "gateway 4 cart 3 auth 2"


def words_of(broker, program, *arguments):
    """Run a command, and drop the punctuation from its output."""
    if not shutil.which(program):
        pytest.fail(f"this test needs {program}")
    environment = {**os.environ, "TAMIS_BROKER": broker}
    run = subprocess.run(
        [program, *arguments], check=False, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return " ".join(re.findall(r"\w+", run.stdout))


def test_python(broker):
    assert words_of(broker, sys.executable, EXAMPLES / "adbc.py") == "team errors 0 edge 6 1 shop 3"


def test_rust(broker, binary):
    # `cargo test --workspace` builds it there.
    assert words_of(broker, binary.parent / "examples" / "query") == f"service errors {TOP_THREE}"


def test_curl(broker):
    assert words_of(broker, EXAMPLES / "curl.sh") == f"service errors {TOP_THREE}"


def test_grpcurl(broker):
    words = words_of(broker, EXAMPLES / "grpcurl.sh")
    assert TOP_THREE in re.sub(r"(values|text|int) ", "", words)


def test_jdbc(broker, tmp_path):
    fetch = [f"-Dartifact={JDBC_DRIVER}", f"-DoutputDirectory={tmp_path}"]
    words_of(broker, "mvn", "--quiet", "dependency:copy", *fetch)
    flags = ["--add-opens=java.base/java.nio=ALL-UNNAMED", "-cp", tmp_path / "*"]
    words = words_of(broker, "java", *flags, EXAMPLES / "Jdbc.java")
    assert "table events" in words
    assert words.endswith(TOP_THREE)
