# A CPU head and spot GPU workers on AWS. docs/running.md takes you from here to the report.
# Create the bucket and roles first, once: see cluster/aws-resources.yaml.
cluster_name: raydebias
max_workers: 2
idle_timeout_minutes: 5  # for workers; the head runs until `ray down`

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a  # traffic between zones is paid for
  cache_stopped_nodes: false  # terminate, so that no disk is left to pay for
  # With no security_group here, Ray makes one that opens only SSH to the outside.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it drives the study, and trains nothing
    node_config:
      InstanceType: m6i.2xlarge
      # AWS's Deep Learning Base image has NVIDIA's driver. Ray's default image is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: raydebias-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 48, GPU: 4}  # declared, so that a study sees the GPUs before any is up
    node_config:
      InstanceType: g5.12xlarge  # four cards, so that a trial's gradients stay on one machine
      ImageId: *image
      IamInstanceProfile: {Name: raydebias-worker}  # Ray gives workers no role, and so no bucket, by itself
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# Run `ray up` from the project's folder.
file_mounts:  # not ".", since `ray up` reads all of a mounted folder, whatever is excluded
  ~/raydebias/raydebias: raydebias
  ~/raydebias/pyproject.toml: pyproject.toml
  ~/raydebias/constraints.txt: constraints.txt
  ~/raydebias/README.md: README.md
  ~/raydebias/LICENSE: LICENSE
rsync_exclude: [__pycache__]

setup_commands:
  - test -x ~/venv/bin/pip || (sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv && /usr/bin/python3 -m venv ~/venv)
  - cd ~/raydebias && ~/venv/bin/pip install -c constraints.txt -e '.[cluster]'
  - grep -q '~/venv/bin' ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled' >> ~/.bashrc
head_setup_commands:
  - grep -q RAYDEBIAS_STORAGE ~/.bashrc || echo "export RAYDEBIAS_STORAGE=s3://raydebias-$(python -c "import boto3; print(boto3.client('sts').get_caller_identity()['Account'])")" >> ~/.bashrc
worker_setup_commands: []

# `ray up` makes a token and copies it to every node.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
