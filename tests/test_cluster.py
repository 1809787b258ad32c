"""The cluster files, and the whole path from `ray up` to `ray down`."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml
from support import ROOT, TINY

from raydebias.record.folder import Record
from raydebias.storage import redact


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/local.yaml"])
def test_cluster_files_fit_rays_schema(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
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


@pytest.mark.parametrize(
    "uri", ["https://me:hunter2@host/a", "s3://me:a/hunter2@bucket", "postgresql://host/a?password=hunter2&b=c"]
)
def test_passwords_are_hidden(uri):
    assert "hunter2" not in (hidden := redact(f"Cannot reach {uri}.")) and "***" in hidden


@pytest.mark.slow
def test_ray_up_to_ray_down_in_namespaces(data_dir, tmp_path):
    from raydebias.models.loading import load_checkpoint, save_model

    if os.geteuid() or not all(map(shutil.which, ("/usr/sbin/sshd", "rsync", "ip", "curl"))):
        pytest.skip("needs root, openssh-server, rsync, iproute2 and curl")
    model, tokenizer, _ = load_checkpoint(TINY)
    save_model(model.base_model, tokenizer, tmp_path / "model")
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY")}
    words = ["bash", ROOT / "tests/lab/lab.sh", sys.prefix, data_dir, tmp_path / "model", tmp_path]
    subprocess.run(words, env=env, stdin=subprocess.DEVNULL, check=True, timeout=1200)
    assert "cannot see the storage" in (tmp_path / "unshared.log").read_text()
    assert len(Record.open(tmp_path / "head/home/job").where(status="complete")) == 2
    runs = Record.open(tmp_path / "fetched").where()
    assert [(run.status, run.workers, run.hardware["nodes"]) for run in runs] == [("complete", 2, 2)] * 2
    assert runs[0].accuracy("snli/validation") > 0.5 and (tmp_path / "fetched/report.html").exists()
    assert any(
        e["name"].startswith("hans_tiny") for e in json.loads((tmp_path / "mlflow.json").read_text())["experiments"]
    )
