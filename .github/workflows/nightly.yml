# The jobs come from the [[jobs]] of matrix/nightly.toml. No pull request starts this workflow,
# so none can reach a self-hosted runner.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: nightly
  cancel-in-progress: false

env:
  # A job that is run again keeps the id, and so fills in the cells that it lost.
  COMPATLAB_RUN_ID: nightly-${{ github.run_id }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read # to check out the lab
    outputs:
      jobs: ${{ steps.jobs.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: jobs
        name: Fix `latest`, and plan each host's cells
        env:
          ENABLED: ${{ vars.COMPATLAB_SELF_HOSTED }}
        run: |
          jobs=$(python3 bootstrap.py compatlab jobs nightly --enable "$ENABLED" --out "$RUNNER_TEMP/night")
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: night
          path: ${{ runner.temp }}/night
          overwrite: true
          retention-days: 7

  run:
    name: ${{ matrix.host }} ${{ matrix.shard }}
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    permissions:
      contents: read # to check out the lab
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - if: matrix.setup
        name: Prepare the runner
        env:
          SETUP: ${{ matrix.setup }}
        run: bash -eo pipefail -c "$SETUP"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: night
          path: ${{ runner.temp }}/night
      - name: Run the cells
        env:
          HOST: ${{ matrix.host }}
          SHARD: ${{ matrix.shard }}
        run: >-
          python3 bootstrap.py compatlab run --plan "$RUNNER_TEMP/night/plans/$HOST.json"
          --shard "$SHARD" --host-label "$HOST" --run-id "$COMPATLAB_RUN_ID"
          --store "$RUNNER_TEMP/store"
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: night-${{ matrix.name }}-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/store
            !${{ runner.temp }}/store/site
          retention-days: 7

  publish:
    name: publish
    needs: [plan, run]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write # to push the history branch
      pages: write # to deploy the site
      id-token: write # Pages checks where a deployment comes from
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # Copying stores together merges them. The plan's store says what each host owes.
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true
        with:
          pattern: night*
          merge-multiple: true
          path: ${{ runner.temp }}/night
      - name: Append to the history, and render the site
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          python3 bootstrap.py nox -s publish -- "$RUNNER_TEMP/night" --out _site --summary "$GITHUB_STEP_SUMMARY"
      # A red night is published too.
      - id: site
        if: always() && hashFiles('_site/index.html') != ''
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: pages-${{ github.run_attempt }}
          path: _site
      - id: pages
        if: always() && steps.site.outcome == 'success'
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: pages-${{ github.run_attempt }}
