"""The cluster files, and the whole path from `ray up` to `ray down`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import pytest
import torch
import yaml
from support import ROOT, SMALL, TINY, finished_study, results, run_study, wait_for

from raydebias import RaydebiasError
from raydebias.execution.ray_cluster import Cluster
from raydebias.execution.this_machine import Machine, NodeGroup
from raydebias.io.storage import redact
from raydebias.record.folder import Record
from raydebias.spec.fields import Resources


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/local.yaml"])
def test_cluster_files_fit_rays_schema(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
    assert all((ROOT / source).exists() and source != "." for source in config["file_mounts"].values())
    commands = " ".join(config["head_setup_commands"] + config["worker_setup_commands"])
    assert "constraints.txt" in commands and "ray-wheels" not in commands
    assert all("RAY_AUTH_MODE=token" in config[f"{role}_start_ray_commands"][-1] for role in ("head", "worker"))


def test_the_aws_file_names_real_instances_and_the_stacks_roles():
    import boto3
    import moto

    kinds = yaml.safe_load((ROOT / "cluster.yaml").read_text())["available_node_types"]
    with moto.mock_aws(config={"iam": {"load_aws_managed_policies": True}}):
        aws = boto3.Session(region_name="us-west-2")
        template = (ROOT / "cluster/aws-resources.yaml").read_text()
        aws.client("cloudformation").create_stack(
            StackName="a", TemplateBody=template, Capabilities=["CAPABILITY_NAMED_IAM"]
        )
        assert [each["Name"] for each in aws.client("s3").list_buckets()["Buckets"]] == ["raydebias-123456789012"]
        types = [kinds[name]["node_config"]["InstanceType"] for name in ("head", "gpu")]
        head, gpu = (aws.client("ec2").describe_instance_types(InstanceTypes=[t])["InstanceTypes"][0] for t in types)
    made = {each["Properties"].get("InstanceProfileName") for each in yaml.safe_load(template)["Resources"].values()}
    assert {kind["node_config"]["IamInstanceProfile"]["Name"] for kind in kinds.values()} <= made
    assert "GpuInfo" not in head and "spot" in gpu["SupportedUsageClasses"] and kinds["gpu"]["min_workers"] == 0
    assert kinds["gpu"]["resources"] == {
        "CPU": gpu["VCpuInfo"]["DefaultVCpus"],
        "GPU": gpu["GpuInfo"]["Gpus"][0]["Count"],
    }


def cluster_of(present, scalable=()):
    cluster = Cluster("local", print)
    cluster.present, cluster._scalable = lambda: list(present), list(scalable)
    return cluster


@pytest.mark.parametrize(
    ("cards", "asked", "workers", "one_node", "slots"),
    [
        ([1, 1, 1, 1], None, 1, True, 4),
        ([1, 1, 1, 1], 2, 2, False, 2),
        ([3, 3], 2, 2, True, 2),
        ([4, 1, 1], 2, 2, True, 2),
        ([4, 4], 8, 8, False, 1),
    ],
)
def test_a_trials_workers_share_a_node_unless_more_are_asked_for(cards, asked, workers, one_node, slots):
    cluster = cluster_of([NodeGroup(8, count) for count in cards])
    fitted = cluster.fit(Resources(workers=asked, gpus=1))
    assert (fitted.workers, cluster.share_a_node(fitted), cluster.slots(fitted)) == (workers, one_node, slots)


def test_the_aws_file_trains_data_parallel_on_one_node_in_one_zone():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    gpu = config["available_node_types"]["gpu"]
    node = NodeGroup(gpu["resources"]["CPU"], gpu["resources"]["GPU"])
    cluster = cluster_of([NodeGroup(0, 0)], [replace(node, count=gpu["max_workers"])])
    fitted = cluster.fit(Resources(workers=2, gpus=1))
    assert fitted.workers == 2 and cluster.share_a_node(fitted) and node.workers(fitted, 2) >= 2
    assert re.fullmatch(config["provider"]["region"] + "[a-z]", config["provider"]["availability_zone"])


@pytest.mark.parametrize(
    ("built_for", "words"), [(None, "built without CUDA"), ("13.0", r"CUDA 13\.0.*found version 12040.*Update")]
)
def test_a_gpu_that_torch_cannot_use_is_refused(monkeypatch, built_for, words):
    old = RuntimeError("The NVIDIA driver on your system is too old (found version 12040). Please update it.")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.cuda.init", mock.Mock(side_effect=old))
    monkeypatch.setattr("torch.version.cuda", built_for)
    with pytest.raises(RaydebiasError, match=words):
        Machine().hardware(Resources(gpus=1))
    assert Machine().hardware(Resources())["device"]


@pytest.mark.parametrize(
    "uri", ["https://me:hunter2@host/a", "s3://me:a/hunter2@bucket", "postgresql://host/a?password=hunter2&b=c"]
)
def test_passwords_are_hidden(uri):
    assert "hunter2" not in (hidden := redact(f"Cannot reach {uri}.")) and "***" in hidden


@pytest.mark.slow
def test_ray_up_to_ray_down_in_namespaces(data_dir, tmp_path):
    from raydebias.models.checkpoints.files import load_checkpoint, save_model

    if os.geteuid() or not all(map(shutil.which, ("/usr/sbin/sshd", "rsync", "ip", "curl"))):
        pytest.skip("needs root, openssh-server, rsync, iproute2 and curl")
    model, tokenizer, _ = load_checkpoint(TINY)
    save_model(model.base_model, tokenizer, tmp_path / "model")
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY")}
    words = ["bash", ROOT / "tests/lab/lab.sh", sys.prefix, data_dir, tmp_path / "model", tmp_path]
    subprocess.run(words, env=env, stdin=subprocess.DEVNULL, check=True, timeout=1200)
    assert "cannot see the storage" in (tmp_path / "unshared.log").read_text()
    assert len(Record.open(tmp_path / "head/home/job").where(status="complete")) == 2
    doctor = (tmp_path / "doctor.log").read_text()
    assert "2 workers agree, across nodes" in doctor and "FAILED" not in doctor
    runs, (before,) = Record.open(tmp_path / "fetched").where(), Record.open(tmp_path / "lost").where(status="complete")
    assert before == runs[0] and "Going on from the copy" in (tmp_path / "resumed.log").read_text()
    assert [(run.status, run.workers, run.hardware["nodes"]) for run in runs] == [("complete", 2, 2)] * 2
    assert runs[0].accuracy("snli/validation") > 0.5 and (tmp_path / "fetched/report.html").exists()
    assert any(
        e["name"].startswith("hans_tiny") for e in json.loads((tmp_path / "mlflow.json").read_text())["experiments"]
    )
    (run,) = Record.open(tmp_path / "slurm").where(status="complete")
    assert run.hardware["nodes"] == 2


@pytest.mark.slow
def test_the_slurm_script_requeues_at_the_time_limit_and_then_finishes(tmp_path):
    (scontrol := tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked')
    scontrol.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), f"{sys.prefix}/bin", os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_ID": "7"}
    folder = tmp_path / "study"
    words = ["bash", ROOT / "cluster/slurm.sh", "demo", "--out", folder, "--trials", "3", "--seeds", "1"]
    job = subprocess.Popen(words, env=env)
    first = wait_for(lambda: results(folder))
    job.send_signal(signal.SIGUSR1)
    assert job.wait(120) == 0 and not (folder / "report.html").exists()
    assert subprocess.run(words, env=env, timeout=600).returncode == 0
    assert first.items() < results(folder).items() and (folder / "report.html").exists()
    assert (tmp_path / "asked").read_text() == "requeue 7\n"


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_logical_gpus_are_paired_on_one_node_and_never_replaced_by_a_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
    words = [sys.executable, ROOT / "tests/lab/gpu_nodes.py"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as nodes:
        where = ["--address", nodes.stdout.readline().strip()]
        doctor = [f"{sys.prefix}/bin/raydebias", "doctor", "demo", "--set", "resources.gpus=1", "--workers", "2"]
        doctor += where
        found = subprocess.run(doctor, cwd=tmp_path, capture_output=True, text=True, timeout=400).stdout
        assert "1 trial at once, 2 workers each" in found and found.count("FAILED device") == 2, found
        refused = run_study(tmp_path / "gpu", *where)
        assert refused.returncode == 2 and "asks for a GPU, but torch" in refused.output()
        finished_study(
            tmp_path / "cpu", *where, *SMALL, "--set", "resources.gpus=0", "--workers", 2, "--trials", 0, "--seeds", 0
        )
        assert ["STRICT_PACK", 2] in json.loads(nodes.communicate("")[0].splitlines()[-1])
