# A GitHub Actions job that reviews a policy folder on each pull request.
# Copy it to .github/workflows/policy.yml, and set the two values under `env`.
name: Policy

on: pull_request

permissions:
  contents: read

env:
  # Where pip finds Doorward. Name the commit that your gateway runs.
  SOURCE: git+https://example.com/doorward.git@COMMIT
  # The folder of this repository that holds policies.polar.
  FOLDER: .

jobs:
  policy:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    defaults:
      run:
        shell: bash # This turns on pipefail, so `tee` hides no failure.
        working-directory: ${{ env.FOLDER }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # HEAD is the merge of the pull request, and HEAD^ is its base.
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12" # The last one that oso has a wheel for.

      # oso cross-checks the cases. With its dependencies, it would bring an old cryptography.
      - name: Install Doorward
        run: |
          pip install "$SOURCE"
          pip install --no-deps oso==0.27.3

      - name: The gateway would accept the policy
        run: doorward policy check

      - name: The cases pass
        if: ${{ !cancelled() }}
        run: doorward policy test

      - name: The invariants hold
        if: ${{ !cancelled() }}
        run: doorward policy prove

      # This step fails if access widens. The run's summary says who gains what.
      - name: Nobody gains access
        if: ${{ !cancelled() }}
        run: doorward policy diff HEAD^ . --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
