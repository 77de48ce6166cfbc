# FCA-RAC's Tables 5 to 7 and Figure 3, on RepCount-A. Each model is trained once.
# The text names kernels 3-5 and 2-6, K of 1 and 10, and alpha of 0 and 10; other values are ours.
# Copy this file beside a datasets/ folder, and run: pipeline run fca-rac-ablations.yaml
datasets:
  repcount: {source: datasets/repcount}

runs:
  fca-repcount: &fca {dataset: repcount, head: fca, preset: paper}
  fca-kernels: {<<: *fca, sweep: {kernels: [[4], [2, 3, 4, 5, 6]]}}
  fca-no-tka: {<<: *fca, settings: {tka.k: 0}}
  fca-neighbours: {<<: *fca, sweep: {tka.k: [1, 5, 20]}}
  fca-fusion: {<<: *fca, sweep: {tka.fusion: [average, max]}}  # max is K = 1.
  fca-alpha: {<<: *fca, sweep: {loss.density: [0, 1, 100]}}
  fca-alpha-on-count: {<<: *fca, settings: {loss.count: 10, loss.density: 1}}

evaluations:
  table-5: {runs: [fca-kernels, fca-repcount]}
  figure-3: {runs: [fca-no-tka, fca-neighbours, fca-repcount]}
  table-6: {runs: [fca-fusion, fca-repcount]}
  table-7: {runs: [fca-alpha, fca-alpha-on-count, fca-repcount]}
