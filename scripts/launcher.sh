#!/bin/sh
# vig @VERSION@ for @ARCH@ Linux. After this script come two archives: the Deno runtime, then the program.
# The first start unpacks them; every start replaces this shell with the runtime, so that signals reach vig.
runtime=deno-@RUNTIME_ID@
program=vig-@PROGRAM_ID@

# Only from a folder of this user's own, since the shared temporary folders are among the candidates.
start_in() {
  home=$1
  shift
  [ -O "$home" ] && [ ! -L "$home" ] && [ -x "$home/$runtime/vig" ] && [ -f "$home/$program/main.js" ] || return 0
  DENO_DIR=$home/code-cache DENO_NO_UPDATE_CHECK=1 DENO_NO_PACKAGE_JSON=1 @POLL_VARIABLE@=1 \
    exec $VIG_EMULATOR "$home/$runtime/vig" run @FLAGS@ "$home/$program/main.js" "$@"
}

# Arguments: the folder, a file that it must hold, and the archive's first byte and length. The folder appears whole
# or not at all, whether two starts race or the power fails.
unpack() {
  [ -f "$1/$2" ] && return
  work=$(mktemp -d "$1.XXXXXX") || return
  if tail -c "+$3" "$0" | head -c "$4" | tar -xzof - -C "$work"; then
    sync -f "$work"
    [ -d "$1" ] && [ ! -f "$1/$2" ] && rm -rf "$1"
    mv -T "$work" "$1" 2>/dev/null
  fi
  rm -rf "$work"
  [ -f "$1/$2" ]
}

# Runs an empty file, which a noexec mount refuses.
can_execute_in() {
  probe=$(mktemp "$1/probe.XXXXXX") || return
  chmod 700 "$probe" && "$probe"
  set -- $?
  rm -f "$probe"
  return "$1"
}

unpack_in() (
  umask 077
  { mkdir -p "$1" && [ -O "$1" ] && [ ! -L "$1" ] && can_execute_in "$1"; } 2>/dev/null &&
    unpack "$1/$runtime" vig @RUNTIME_START@ @RUNTIME_BYTES@ &&
    unpack "$1/$program" main.js @PROGRAM_START@ @PROGRAM_BYTES@
)

check_machine() {
  [ -n "$VIG_EMULATOR" ] || [ "$(uname -m)" = @ARCH@ ] && return
  echo "This vig is for @ARCH@, and this machine is $(uname -m). Fix: copy vig-linux-$(uname -m) here instead." >&2
  exit 1
}

try() {
  start_in "$@"
  check_machine
  unpack_in "$1" && start_in "$@"
  tried="$tried $1"
}

tried=
if [ -n "$VIG_CACHE_DIR" ]; then
  try "$VIG_CACHE_DIR" "$@"
else
  cache=${XDG_CACHE_HOME:-${HOME:+$HOME/.cache}}
  [ -z "$cache" ] || try "$cache/vig" "$@"
  user=$(id -u)
  for parent in /var/tmp "${TMPDIR:-/tmp}" "$(dirname "$0")" /dev/shm; do
    try "$parent/.vig-$user" "$@"
  done
fi
echo "vig cannot unpack itself. It needs 130 MB in a folder that this user owns and may run programs from. Tried:$tried" >&2
echo "Fix: set VIG_CACHE_DIR to such a folder. If tar complained above, check this file against SHA256SUMS." >&2
exit 1
