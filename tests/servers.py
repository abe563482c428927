"""Real servers on loopback, started and stopped by the tests."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import fsspec
import pytest

_DOCKERFILE = Path(__file__).parents[1] / "deploy/Dockerfile"
AS_DEPLOYED = dict(re.findall(r"((?:MALLOC|DASK_DISTRIBUTED)_\w+)=(\S+)", _DOCKERFILE.read_text()))


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("GEOWEED_TEST_ALL") else pytest.skip)(reason)


def program(name):
    need(shutil.which(name), f"{name} is not installed")
    return shutil.which(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def s3_settings():
    """Nothing may look for credentials, or send them, anywhere but to its own server."""
    return {
        "AWS_ACCESS_KEY_ID": "testkey",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
    }


def wait_for(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Exception):
            if value := condition():
                return value
        time.sleep(0.05)
    pytest.fail(f"gave up waiting for {what}")


class Processes:
    def __init__(self, folder):
        self.folder, self.running = folder, {}

    def spawn(self, name, *words, **options):
        (home := self.folder / name).mkdir(exist_ok=True)
        with (self.folder / f"{name}.log").open("a") as log:
            self.running[name] = subprocess.Popen(list(map(str, words)), cwd=home, stdout=log, stderr=log, **options)

    def kill(self, name):
        process = self.running.pop(name)
        process.kill()
        process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.running):
            self.kill(name)


class Cluster(Processes):
    """A scheduler and two workers, each in a working folder of its own."""

    def start(self):
        import distributed

        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        listen = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        self.spawn(
            "scheduler",
            sys.executable,
            "-m",
            "dask",
            "scheduler",
            "--port",
            port,
            *listen,
            env=os.environ | AS_DEPLOYED,
        )
        for name in ("one", "two"):
            self.start_worker(name)
        with distributed.Client(self.address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)

    def start_worker(self, name):
        options = (
            "--host",
            "127.0.0.1",
            "--nthreads",
            1,
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        self.spawn(name, sys.executable, "-m", "dask", "worker", self.address, *options, env=os.environ | AS_DEPLOYED)


class S3(Processes):
    """SeaweedFS, at the address in AWS_ENDPOINT_URL."""

    def start(self):
        if not hasattr(self, "ports"):
            self.ports = {
                f"{part}.port{kind}": free_port()
                for part in ("master", "volume", "filer", "s3")
                for kind in ("", ".grpc")
            }
            self.ports["s3.port"] = os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]
        usage = subprocess.run([program("weed"), "server", "-h"], capture_output=True, text=True).stderr
        extras = [f"-{name}=0" for name in ("s3.port.iceberg", "s3.port.lance") if f"-{name} " in usage]
        self.spawn(
            "weed",
            program("weed"),
            "server",
            "-s3",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
            "-volume.max=100",
            *extras,
            *(f"-{key}={port}" for key, port in self.ports.items()),
        )
        self.store = fsspec.filesystem("s3", use_listings_cache=False)
        wait_for(self._takes_files, "the S3 server")

    def _takes_files(self):
        socket.create_connection(("127.0.0.1", int(self.ports["s3.port"])), 1).close()
        if not self.store.exists("my-bucket"):
            self.store.mkdir("my-bucket")
        self.store.pipe_file("my-bucket/probe", bytes(5000))
        return self.store.cat_file("my-bucket/probe")
