# Bash completion for sluice. It reads the commands, flags and kernels from the command itself.

# _sluice_commands SLUICE
_sluice_commands() {
  "$1" help | sed -nE '/^Subcommands/I,/^$/s/^  ([a-z-]+) .*/\1/p'
}

# _sluice_flags SLUICE COMMAND: a line for each flag, with the placeholder of its value if it has one.
_sluice_flags() {
  "$1" help "$2" 2>/dev/null |
    sed -nE 's/^ {1,12}(-[a-z], *)?(--[a-z-]+)( [^ ]+)?( .*)?$/\2\3/p'
}

_sluice() {
  local sluice=${1/#\~\//$HOME/} word=$2 previous=$3 first=1 words
  [[ ${COMP_WORDS[1]} != --log-level ]] || first=3
  local command=${COMP_WORDS[first]:-}
  # Bash makes three words of --flag=value.
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  if [[ $word == @* ]]; then
    # The file of --feed NAME=@FILE, which bash would take for a host's name.
    mapfile -t COMPREPLY < <(compgen -d -P @ -S / -- "${word#@}"
      compgen -f -- "${word#@}" | while IFS= read -r file; do [[ -d $file ]] || echo "@$file"; done)
    [[ ${COMPREPLY[0]:-} != */ ]] || compopt -o nospace
    return
  elif [[ $previous == --log-level ]]; then
    words="trace debug info warning error off"
  elif ((COMP_CWORD == first)); then
    words="$(_sluice_commands "$sluice") --help --version --log-level"
  else
    # A script in the place of a command takes the flags of run.
    [[ $command != *[./]* ]] || command=run
    local flags placeholder
    flags=$(_sluice_flags "$sluice" "$command")
    placeholder=$(awk -v flag="$previous" '$1 == flag { print $2 }' <<<"$flags")
    if [[ $placeholder =~ ^[a-z]+(\|[a-z]+)+$ ]]; then
      words=${placeholder//|/ }
    elif [[ $word == -* ]]; then
      words=$(cut -d ' ' -f 1 <<<"$flags")
    elif [[ $command == help ]]; then
      words=$(_sluice_commands "$sluice")
    elif [[ $command == kernels && -z $placeholder ]]; then
      words=$("$sluice" kernels | sed -n 's/^\([a-z0-9_]*\)(.*/\1/p')
    fi
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words:-}" -- "$word")
}

# Where nothing is offered, bash completes file names.
complete -o default -F _sluice sluice
