"""The batch script: an ordinary `vcl run`, which is requeued when its time is up."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from vcl.cluster.slurm_config import SlurmConfig

WARNING_SECONDS = 60

_BODY = """
set -e
{setup}
set +e

# Your jobs on a node share this folder. Each holds a lock on it, and the last one removes it.
node=$(realpath -ms "{scratch}/vcl-$UID-$SLURMD_NODENAME")
for _ in 1 2 3; do
  mkdir -p -m 700 "$node" && [ -O "$node" ] && exec 9<"$node" && flock -s 9
  [ "$node" -ef /dev/fd/9 ] && break
done
[ -O "$node" ] && TMPDIR=$(mktemp -d "$node/XXXX") ||
  {{ echo "Cannot use $node. Set scratch in the Slurm config." >&2; exit 2; }}
trap 'trap "" TERM; rm -rf "$TMPDIR"; flock -xn 9 && rm -rf "$node"' EXIT
[[ ${{VCL_CACHE:=$node/cache}} == [/~]* ]] || VCL_CACHE=$PWD/$VCL_CACHE
# The weights are in the store.
export TMPDIR VCL_CACHE HF_HUB_OFFLINE=1
# A job that was given no GPU must not take another job's, and one that asked must find its own.
export CUDA_VISIBLE_DEVICES=${{CUDA_VISIBLE_DEVICES-}}
export SLURM_GPUS_ON_NODE=${{SLURM_GPUS_ON_NODE:-{gpus}}}
# The code as it was submitted, so that later edits do not reach waiting jobs.
cd {code} || exit 2
export PYTHONPATH=$PWD${{PYTHONPATH:+:$PYTHONPATH}} VCL_REVISION={revision}

warned=
{command} 9<&- &
run=$!
trap 'warned=1; kill -TERM $run 2>/dev/null' TERM USR1
# A signal ends `wait` early.
while wait $run; status=$?; kill -0 $run 2>/dev/null; do :; done
wait $run
status=$?
((status > 128)) || exit $status

job=${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID
if [ -z "$warned" ]; then
  echo "vcl run died of SIG$(kill -l $status), so the job is not requeued." \\
    "SIGKILL usually means too little memory. Submit again to go on." >&2
elif [ "$(squeue -h -j "$job" -o %T)" != RUNNING ]; then
  : # It has been cancelled, or Slurm is requeueing it already.
elif ((${{SLURM_RESTART_COUNT:-0}} < {requeues})); then
  scontrol requeue "$job"
else
  echo "This job has reached its limit of {requeues} requeues. Submit again to go on." >&2
fi
exit $status
"""


def batch_script(
    config: SlurmConfig, name: str, jobs: int, code: Path, revision: str, arguments: Sequence[str]
) -> str:
    """`code` is the unpacked archive, beside the logs. `arguments` are those of `vcl run`."""
    options = {
        "job-name": name,
        "partition": config.partition,
        "account": config.account,
        "qos": config.qos,
        "time": config.time,
        "array": f"0-{jobs - 1}",
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": config.cpus,
        "gres": f"gpu:{config.gpus}" if config.gpu_count else None,
        "mem": config.memory,
        "signal": f"B:TERM@{WARNING_SECONDS}",
        "output": _quoted_for_sbatch(f"{str(code.parent).replace('%', '%%')}/%A_%a.log"),
        "open-mode": "append",
    }
    lines = [
        f"--{option}={value}"
        for option, value in options.items()
        if value is not None and not config.replaces(option)
    ]
    header = "".join(f"#SBATCH {line}\n" for line in (*lines, "--requeue", *config.sbatch))
    body = _BODY.format(
        setup="\n".join(config.setup),
        scratch=config.scratch,
        gpus=config.gpu_count,
        code=shlex.quote(str(code)),
        revision=shlex.quote(revision),
        command=shlex.join([config.python, "-m", "vcl", "run", *arguments]),
        requeues=config.requeues,
    )
    return f"#!/bin/bash\n{header}{body}"


def _quoted_for_sbatch(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'
