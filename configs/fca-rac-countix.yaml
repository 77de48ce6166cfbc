# The Countix-AV column of FCA-RAC's Table 1. We know of no published first cycles for
# it, so builtin proposes them, and every score says so. The paper's were marked by people:
# any that you mark in a table of video and first_cycle take the place of the proposals.
# Copy this file beside a datasets/ folder, and run: pipeline run fca-rac-countix.yaml
datasets:
  countix-av:
    source: datasets/countix-av
    propose_first_cycles: true
    # first_cycles: datasets/countix-av-first-cycles.csv
    skip_missing: true  # Many of its videos have left YouTube.

runs:
  fca-countix-av: {dataset: countix-av, head: fca, preset: paper}
  fc-v-countix-av: {dataset: countix-av, head: fc-v, preset: paper}
  v-v-countix-av: {dataset: countix-av, head: v-v, preset: paper}

evaluations:
  table-1-countix-av: {runs: [fc-v-countix-av, v-v-countix-av, fca-countix-av]}
