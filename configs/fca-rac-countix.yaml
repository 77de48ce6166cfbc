# The Countix-AV column of FCA-RAC's Table 1. We could not find the authors' first cycles
# published, so mark your own in datasets/countix-av-first-cycles.csv (video, first_cycle).
# Copy this file beside a datasets/ folder, and run: pipeline run fca-rac-countix.yaml
datasets:
  countix-av:
    source: datasets/countix-av
    first_cycles: datasets/countix-av-first-cycles.csv
    skip_missing: true  # Many of its videos have left YouTube.

runs:
  fca-countix-av: {dataset: countix-av, head: fca, preset: paper}
  fc-v-countix-av: {dataset: countix-av, head: fc-v, preset: paper}
  v-v-countix-av: {dataset: countix-av, head: v-v, preset: paper}

evaluations:
  table-1-countix-av: {runs: [fc-v-countix-av, v-v-countix-av, fca-countix-av]}
