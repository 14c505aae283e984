name: mcp-assay
description: Check, script, fuzz or load-test a Model Context Protocol server
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: The subcommand, such as check, run, contract, fuzz or bench. Leave it empty to install only.
    default: check
  args:
    description: Its flags and target, as you would type them in a shell. Without a target, mcp-assay.toml names it.
    default: ""
  working-directory:
    description: The folder to run in
    default: .

runs:
  using: composite
  steps:
    - name: Install mcp-assay
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        GH_TOKEN: ${{ github.token }}
      run: '"$GITHUB_ACTION_PATH/.github/install"'
    - name: Run mcp-assay
      if: inputs.command != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ASSAY_COMMAND: ${{ inputs.command }}
        ASSAY_ARGS: ${{ inputs.args }}
      # xargs splits words and honours quotes, and expands nothing.
      run: |
        words=()
        while IFS= read -r -d '' word; do words+=("$word"); done < <(xargs -r printf '%s\0' <<<"$ASSAY_ARGS")
        mcp-assay "$ASSAY_COMMAND" ${words[@]+"${words[@]}"}
