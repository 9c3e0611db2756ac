# Timed sections and background jobs for .ci/run. Logs go to $scratch.

timings=()
current_section=
section_began=0
declare -A background_jobs=()

end_section() {
  [ -z "$current_section" ] || timings+=("$(printf '%5d s  %s' $((SECONDS - section_began)) "$current_section")")
  current_section=
}

section() {
  end_section
  current_section=$* section_began=$SECONDS
  printf '\n=== %s (at %d s)\n' "$*" "$SECONDS"
}

print_timings() {
  end_section
  printf '\n=== Timings\n'
  printf '%s\n' "${timings[@]}"
  printf '%5d s  In all\n' "$SECONDS"
}

start_in_background() {
  local name=$1
  shift
  # In a process group of its own, so that its children can be stopped with it.
  set -m
  "$@" >"$scratch/$name.log" 2>&1 </dev/null &
  set +m
  background_jobs[$name]=$!
}

is_running() { kill -0 "${background_jobs[$1]}" 2>/dev/null; }

print_log() { cat "$scratch/$1.log"; }

wait_for() {
  wait "${background_jobs[$1]}" || { print_log "$1"; echo "$1 failed."; exit 1; }
  unset "background_jobs[$1]"
}

stop_background_jobs() {
  local pid
  for pid in "${background_jobs[@]}"; do
    kill -- "-$pid" 2>/dev/null || true
  done
}
