# The library patches PraisonAI's private attributes, so any release of it can break a guarantee.
# This finds that out before an agent's image does. The other workflows use the pinned version.
name: newest-praisonai
on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  library:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: make .tools/bin/uv
      - name: Pin the newest PraisonAI
        run: |
          for pins in requirements/*.txt; do
            # Those named for a version stay at it.
            if [[ $pins == requirements/praisonai-* ]] || ! grep --quiet '^praisonaiagents==' "$pins"; then continue; fi
            sources=("${pins%.txt}.in") oldest=3.11
            case $pins in
              requirements/dev.txt) sources+=(pyproject.toml) ;;
              requirements/attaching.txt) oldest=3.10 ;;
            esac
            # uv keeps the other pins where the newest PraisonAI allows them.
            sed --in-place '/^praisonai/d' "$pins"
            .tools/bin/uv pip compile --quiet --universal --no-header --no-annotate \
              --python-version "$oldest" --output-file "$pins" "${sources[@]}"
          done
          grep '^praisonai' requirements/*.txt
      # The test of a full volume mounts one in a user namespace, which Ubuntu 24.04 restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make tools
      # What is left out does not run PraisonAI.
      - name: Test the library, and the Jobs on what it writes
        run: >-
          .venv/bin/python -m pytest -n 4 --dist loadgroup tests/unit tests/integration
          --ignore tests/unit/operator
          --ignore tests/integration/test_chart.py
          --ignore tests/integration/test_monitoring.py
          --ignore tests/integration/test_probes.py
          --ignore tests/integration/test_release.py
