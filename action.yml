name: Agent Directory review
description: Check agent profiles, and put what a change does to each agent in the job summary.
branding:
  icon: users
  color: blue

inputs:
  root:
    description: The project directory.
    default: .
  agents:
    description: The profile directory, if it is not agents/ under the root.
    default: ""
  strict:
    description: Whether warnings fail the check.
    default: "false"
  sarif-file:
    description: Also write the check's findings here, for code scanning.
    default: ""
  base:
    description: The commit, tag or branch to compare with. By default, the base of the pull request or the commit before the push.
    default: ""
  packages:
    description: Bundles to install, as pip requirements, one a line.
    default: ""
  baseline:
    description: A report of `directory verify --format json`. If it is set, `directory compare` gates the change.
    default: ""
  candidate:
    description: The report, or with `agent` or `policy` the traces, to compare with the baseline; one path a line.
    default: ""
  agent:
    description: The profile against which the candidate's traces are checked.
    default: ""
  policy:
    description: The policy file against which the candidate's traces are checked.
    default: ""
  fail-on:
    description: What fails the step; one of regressions, failures or never.
    default: regressions
  max-score-drop:
    description: A larger drop in a trace's score is a regression.
    default: ""
  eval-harness:
    description: The harness on which to run the eval cases that the change reaches. If it is not set, no eval runs.
    default: ""
  eval-model:
    description: The models for the eval, one a line. By default, each profile's.
    default: ""
  eval-judge:
    description: The harness that grades rubrics.
    default: ""
  eval-repeat:
    description: The number of samples of each case.
    default: ""
  eval-max-cost-usd:
    description: The cost cap of the whole eval.
    default: ""
  eval-cache-dir:
    description: The directory of cached results, outside the checkout.
    default: ""
  harnesses:
    description: A file of harness definitions for the eval.
    default: ""

outputs:
  diff-file:
    description: A file with the diff as Markdown, short enough for a comment. Empty if there is no base.
    value: ${{ steps.diff.outputs.file }}

# Inputs are passed as environment variables, never interpolated into a script, to prevent shell injection.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      name: Install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        venv="$RUNNER_TEMP/agent-directory"
        "$PYTHON" -I -m venv "$venv"
        bin="$venv/bin"
        [ -d "$bin" ] || bin="$venv/Scripts"
        requirements=("$GITHUB_ACTION_PATH")
        while read -r line; do [ -z "$line" ] || requirements+=("$line"); done <<< "$PACKAGES"
        "$bin/python" -I -m pip install --quiet --disable-pip-version-check -- "${requirements[@]}"
        echo "command=$bin/directory" >> "$GITHUB_OUTPUT"

    - id: check
      name: Check
      shell: bash
      env:
        COMMAND: ${{ steps.install.outputs.command }}
        ROOT: ${{ inputs.root }}
        AGENTS: ${{ inputs.agents }}
        STRICT: ${{ inputs.strict }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        report="$RUNNER_TEMP/directory-check.md"
        options=(--root "$ROOT" --md-out "$report" ${AGENTS:+--agents "$AGENTS"} ${SARIF_FILE:+--sarif-out "$SARIF_FILE"})
        [ "$STRICT" != true ] || options+=(--strict)
        # Findings quote file content, which the runner must not interpret as workflow commands.
        resume_token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume_token"
        status=0
        "$COMMAND" check "${options[@]}" || status=$?
        echo "::$resume_token::"
        [ "$status" -gt 1 ] || head -c 1000000 "$report" >> "$GITHUB_STEP_SUMMARY"
        exit "$status"

    - id: diff
      name: Diff
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      env:
        COMMAND: ${{ steps.install.outputs.command }}
        ROOT: ${{ inputs.root }}
        AGENTS: ${{ inputs.agents }}
        BASE: ${{ inputs.base }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
      run: |
        run_git() { git -C "$ROOT" "$@"; }
        base_ref="${BASE:-$EVENT_BASE}"
        if [ -z "$BASE" ] && [ "$GITHUB_EVENT_NAME" = pull_request ]; then
          if [ "$(run_git rev-parse HEAD)" = "$GITHUB_SHA" ]; then
            # HEAD is GitHub's test merge commit. Its first parent is the base branch, which may have moved since the event.
            base_ref=$(run_git cat-file commit HEAD | awk '$1 == "parent" && !seen++ { print $2 }')
          else
            base_ref=$(run_git merge-base HEAD "$base_ref" 2> /dev/null || echo "$base_ref")
          fi
        fi
        if [[ "$base_ref" =~ ^0*$ ]]; then
          echo "There is no earlier commit to compare with; set the input base to name one."
          exit 0
        fi
        if ! commit=$(run_git rev-parse --verify --quiet --end-of-options "$base_ref^{commit}"); then
          depth=""
          [ "$(run_git rev-parse --is-shallow-repository)" = false ] || depth=1
          run_git fetch --quiet --no-tags ${depth:+--depth=1} --end-of-options origin "$base_ref"
          commit=$(run_git rev-parse "FETCH_HEAD^{commit}")
        fi
        # `directory diff` reads only commits that are reachable from a branch.
        run_git update-ref refs/remotes/agent-directory/base "$commit"
        echo "base=${commit:0:12}" >> "$GITHUB_OUTPUT"
        report="$RUNNER_TEMP/directory-diff.md"
        "$COMMAND" diff "${commit:0:12}" --root "$ROOT" ${AGENTS:+--agents "$AGENTS"} --format markdown > "$report"
        cat "$report" >> "$GITHUB_STEP_SUMMARY"
        echo "file=$report" >> "$GITHUB_OUTPUT"

    - id: eval
      name: Eval
      if: ${{ !cancelled() && steps.diff.outcome == 'success' && inputs.eval-harness != '' }}
      shell: bash
      env:
        COMMAND: ${{ steps.install.outputs.command }}
        ROOT: ${{ inputs.root }}
        AGENTS: ${{ inputs.agents }}
        BASE_COMMIT: ${{ steps.diff.outputs.base }}
        HARNESS: ${{ inputs.eval-harness }}
        HARNESSES: ${{ inputs.harnesses }}
        EVAL_MODELS: ${{ inputs.eval-model }}
        JUDGE: ${{ inputs.eval-judge }}
        REPEAT: ${{ inputs.eval-repeat }}
        MAX_COST_USD: ${{ inputs.eval-max-cost-usd }}
        CACHE_DIR: ${{ inputs.eval-cache-dir }}
      run: |
        report="$RUNNER_TEMP/directory-eval.md"
        options=(--root "$ROOT" --harness "$HARNESS" ${AGENTS:+--agents "$AGENTS"} ${HARNESSES:+--harnesses "$HARNESSES"}
          ${JUDGE:+--judge "$JUDGE"} ${REPEAT:+--repeat "$REPEAT"} ${MAX_COST_USD:+--max-cost-usd "$MAX_COST_USD"}
          ${CACHE_DIR:+--cache-dir "$CACHE_DIR"})
        [ -z "$BASE_COMMIT" ] || options+=(--against "$BASE_COMMIT" --bisect)
        while read -r line; do [ -z "$line" ] || options+=(--model "$line"); done <<< "$EVAL_MODELS"
        status=0
        "$COMMAND" eval "${options[@]}" --format markdown > "$report" || status=$?
        head -c 1000000 "$report" >> "$GITHUB_STEP_SUMMARY"
        [ "$status" = 0 ] || echo "::error::The eval did not pass (exit status $status); see the job summary."
        exit "$status"

    - id: compare
      name: Compare
      if: ${{ !cancelled() && steps.install.outcome == 'success' && inputs.baseline != '' }}
      shell: bash
      env:
        COMMAND: ${{ steps.install.outputs.command }}
        ROOT: ${{ inputs.root }}
        AGENTS: ${{ inputs.agents }}
        BASELINE: ${{ inputs.baseline }}
        CANDIDATE: ${{ inputs.candidate }}
        AGENT: ${{ inputs.agent }}
        POLICY: ${{ inputs.policy }}
        FAIL_ON: ${{ inputs.fail-on }}
        MAX_SCORE_DROP: ${{ inputs.max-score-drop }}
      run: |
        report="$RUNNER_TEMP/directory-compare.md"
        paths=("$BASELINE")
        while read -r line; do [ -z "$line" ] || paths+=("$line"); done <<< "$CANDIDATE"
        status=0
        "$COMMAND" compare --root "$ROOT" ${AGENTS:+--agents "$AGENTS"} ${AGENT:+--agent "$AGENT"} \
          ${POLICY:+--policy "$POLICY"} ${MAX_SCORE_DROP:+--max-score-drop "$MAX_SCORE_DROP"} --fail-on "$FAIL_ON" \
          --format markdown -- "${paths[@]}" > "$report" || status=$?
        head -c 1000000 "$report" >> "$GITHUB_STEP_SUMMARY"
        [ "$status" != 1 ] || echo "::error::Behaviour is worse than the baseline; see the job summary."
        exit "$status"
