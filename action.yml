name: gpuguard
description: Run a GPU job under gpuguard, and annotate its memory errors
inputs:
  run:
    description: The commands to check, as a bash script
    required: true
  options:
    description: Options for gpuguard run, one on each line
    default: ""
  package:
    description: A wheel, or anything else that pip can install; end it with [thorough] for NVIDIA's Sanitizer library. The default builds this action's source
    default: ""
  working-directory:
    description: Where to run the commands
    default: .
  reports:
    description: The directory for gpuguard.json, gpuguard.sarif and gpuguard.xml
    default: gpuguard-reports
outputs:
  json:
    description: Path of the JSON report
    value: ${{ steps.check.outputs.json }}
  sarif:
    description: Path of the SARIF report
    value: ${{ steps.check.outputs.sarif }}
  junit:
    description: Path of the JUnit report
    value: ${{ steps.check.outputs.junit }}
runs:
  using: composite
  steps:
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action.sh"
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_PACKAGE: ${{ inputs.package }}
        INPUT_REPORTS: ${{ inputs.reports }}
