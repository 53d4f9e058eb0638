# Spot GPUs on Google Cloud, with driver 580. docs/clusters.md creates the bucket and service account.
# Fill in the placeholders, and run Ray's and vcl's commands from the root of the checkout.
cluster_name: vcl
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: gcp
  project_id: <PROJECT_ID>
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # With no CPUs to offer, it runs the driver and never a step.
    resources: {CPU: 0}
    # Ray gives the head a service account that can start machines and use the project's buckets.
    node_config:
      machineType: n2-standard-4
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 150
            sourceImage: &image projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580
  gpu:
    min_workers: 0
    max_workers: 8
    # Steps are sized from these while no worker exists, so change them with the machine type.
    resources: {CPU: 8, GPU: 1, "accelerator_type:L4": 1}
    node_config:
      # A G2 machine comes with its L4, so it needs no guestAccelerators.
      machineType: g2-standard-8
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 300
            diskType: zones/us-central1-a/diskTypes/pd-balanced
            sourceImage: *image
        - autoDelete: true
          type: SCRATCH
          interface: NVME
          initializeParams: {diskType: zones/us-central1-a/diskTypes/local-ssd}
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
        automaticRestart: false
      serviceAccounts:
        - email: vcl-worker@<PROJECT_ID>.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/cloud-platform]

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
    -c constraints.txt -e '.[cluster,gcs,transformers]' google-api-python-client==2.204.1
head_setup_commands:
  - command -v tmux || (sudo apt-get update && sudo apt-get install -y tmux)
# The local SSD holds the cache. It starts empty.
worker_setup_commands:
  - >-
    ssd=/dev/disk/by-id/google-local-nvme-ssd-0; mountpoint -q /mnt/nvme ||
    (sudo mkfs.ext4 -qF $ssd && sudo mkdir -p /mnt/nvme && sudo mount $ssd /mnt/nvme)
  - sudo install -d -o ubuntu -m 700 /mnt/nvme/vcl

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
    VCL_CACHE=/mnt/nvme/vcl OMP_WAIT_POLICY=passive
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
