#!/bin/sh
# Run on the device. Records in OUT how much of each model the GPU delegate takes and how long the model runs, on the
# GPU and on the CPU; with a config, also its profiles and its workload, direct and governed.
# VIG is the command that runs vig. Further flags go to the server: --gpu-library FILE, or --cpu to leave out the GPU.
set -u
[ $# -ge 3 ] || { echo "usage: [VIG=COMMAND] [CONFIG=FILE] $0 OUT MODEL_REPOSITORY LIBRARY [FLAG...]" >&2 && exit 2; }
out=$1 repository=$2 library=$3 vig=${VIG:-vig}
shift 3
mkdir -p "$out" || exit

tflite() { exec $vig backend tflite --model-repository "$repository" --library "$library" "$@"; }

{ date -u && uname -a && $vig --version && getprop ro.product.model; } >"$out/device.txt" 2>/dev/null
(tflite --json --cpu) >"$out/cpu.json" 2>"$out/cpu.log"
if ! (tflite --json "$@") >"$out/delegate.json" 2>"$out/delegate.log"; then
  echo "The server would not start. The reason is in $out/delegate.json or $out/delegate.log." >&2
  exit 1
fi
grep -E '^ {6}"(name|nodes|delegated_nodes|run_ms)"' "$out/delegate.json"
[ -n "${CONFIG:-}" ] || exit 0

tflite "$@" >"$out/server.log" 2>&1 &
server=$!
trap 'kill $server' EXIT
trap 'exit 1' INT TERM
until grep -q "listening on" "$out/server.log"; do
  kill -0 $server || { cat "$out/server.log" >&2 && exit 1; }
  sleep 1
done
$vig profile -c "$CONFIG" --json >"$out/profile.json" && $vig bench -c "$CONFIG" --json >"$out/bench.json"
