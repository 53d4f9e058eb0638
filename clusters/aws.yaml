# Spot GPUs on AWS. docs/clusters.md creates the bucket and roles, and finds an image with driver 580.
# Fill in the placeholder, and run Ray's and vcl's commands from the root of the checkout.
cluster_name: vcl
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  # Spot capacity differs between zones, and Ray tries each.
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  # Otherwise `ray down` only stops the head, and its disk is still billed.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # With no CPUs to offer, it runs the driver and never a step.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image <AMI_ID>
      IamInstanceProfile: {Name: vcl-head}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    # Steps are sized from these while no worker exists, so change them with the instance type.
    resources: {CPU: 8, GPU: 1, "accelerator_type:A10G": 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: vcl-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}

# Not the whole folder, since Ray reads every mounted file, excluded or not, to hash it.
file_mounts:
  ~/vcl-checkout/vcl: vcl
  ~/vcl-checkout/sweeps: sweeps
  ~/vcl-checkout/launch: launch
  ~/vcl-checkout/pyproject.toml: pyproject.toml
  ~/vcl-checkout/constraints.txt: constraints.txt
  ~/vcl-checkout/README.md: README.md
rsync_exclude: [__pycache__]

# A list of commands that is left out gets Ray's default, which installs a nightly build or opens
# the dashboard to every interface.
setup_commands:
  - test -x ~/.local/bin/uv || curl -LsSf https://astral.sh/uv/0.13.15/install.sh | sh
  - test -d ~/vcl-env || ~/.local/bin/uv venv --python 3.11 ~/vcl-env
  - grep -q vcl-env ~/.bashrc || echo 'source ~/vcl-env/bin/activate' >> ~/.bashrc
  - >-
    cd ~/vcl-checkout && ~/.local/bin/uv pip install --python ~/vcl-env
    -c constraints.txt -e '.[cluster,s3,transformers]' boto3==1.43.117
head_setup_commands:
  - command -v tmux || (sudo apt-get update && sudo apt-get install -y tmux)
# The image mounts the instance's own NVMe disk here, which holds the cache.
worker_setup_commands:
  - sudo install -d -o ubuntu -m 700 /opt/dlami/nvme/vcl

# The variable hides the GPUs from a step that asks for none.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=1
    VCL_CACHE=/opt/dlami/nvme/vcl OMP_WAIT_POLICY=passive
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
