#!/usr/bin/env bash
# The body of action.yml. Inputs arrive as variables, so none of them is parsed by this shell.
set -euo pipefail

if [[ -z ${INPUT_RUN//[[:space:]]/} ]]; then
  echo "::error::gpuguard: the input 'run' is empty" >&2
  exit 125
fi

# An environment of its own leaves the job's Python as it was.
environment=$(mktemp -d "$RUNNER_TEMP/gpuguard.XXXXXX")
python3 -m venv "$environment"
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check -- \
  "${INPUT_PACKAGE:-$GITHUB_ACTION_PATH}"

mkdir -p -- "$INPUT_REPORTS"
reports=$(realpath -- "$INPUT_REPORTS")
options=()
for output in json:json sarif:sarif junit:xml; do
  options+=("--${output%:*}=${reports//%/%%}/gpuguard.${output#*:}")
  echo "${output%:*}=$reports/gpuguard.${output#*:}" >>"$GITHUB_OUTPUT"
done

while read -r option; do
  option=${option%$'\r'}
  if [[ $option == --* && $option != -- && $option != *" --"* ]]; then
    options+=("$option")
  elif [[ -n $option ]]; then
    echo "::error::gpuguard: each line of 'options' must be one --option, not: $option" >&2
    exit 125
  fi
done <<<"$INPUT_OPTIONS"

exec "$environment/bin/gpuguard" run "${options[@]}" -- bash -eo pipefail -c "$INPUT_RUN"
