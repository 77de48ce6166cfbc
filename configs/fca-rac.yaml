# FCA-RAC's Tables 1, 3 and 4: its baselines, across datasets, and with and without TKA.
# Copy this file beside a datasets/ folder, and run: pipeline run fca-rac.yaml
datasets:
  repcount: {source: datasets/repcount}
  open-set:
    source: datasets/repcount-open-set
    videos: datasets/repcount/video
    labels: open-set
    store: repcount
  ucfrep: {source: datasets/ucfrep}
  quva: {source: datasets/quva}

runs:
  fca-repcount: {dataset: repcount, head: fca, preset: paper}
  fc-v-repcount: {dataset: repcount, head: fc-v, preset: paper}
  v-v-repcount: {dataset: repcount, head: v-v, preset: paper}
  transrac-repcount: {dataset: repcount, head: transrac, preset: paper}
  fca-no-tka: {dataset: repcount, head: fca, preset: paper, settings: {tka.k: 0}}
  fca-ucfrep: {dataset: ucfrep, head: fca, preset: paper}
  fc-v-ucfrep: {dataset: ucfrep, head: fc-v, preset: paper}
  v-v-ucfrep: {dataset: ucfrep, head: v-v, preset: paper}
  fca-open-set: {dataset: open-set, head: fca, preset: paper, sweep: {tka.k: [0, 10]}}
  transrac-open-set: {dataset: open-set, head: transrac, preset: paper}

evaluations:
  table-1-repcount: {runs: [transrac-repcount, fc-v-repcount, v-v-repcount, fca-repcount]}
  table-1-ucfrep: {runs: [fc-v-ucfrep, v-v-ucfrep, fca-ucfrep]}
  table-3-ucfrep: {runs: [transrac-repcount, fca-repcount], dataset: ucfrep, split: val}
  table-3-quva: {runs: [transrac-repcount, fca-repcount], dataset: quva}
  table-4-regular: {runs: [transrac-repcount, fca-no-tka, fca-repcount]}
  table-4-open-set: {runs: [transrac-open-set, fca-open-set]}
