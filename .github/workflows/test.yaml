name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  kind:
    # The runner has a Docker engine, so the end-to-end tests use kind.
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # The upgrade test builds an earlier commit.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: sudo apt-get update
      # The test of a full volume mounts one in a user namespace, which Ubuntu 24.04 restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test
