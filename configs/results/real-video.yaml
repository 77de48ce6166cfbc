# The papers' heads, their learning curves and their ablations on real video: see docs/results.md.
# benchmarks/real_video.py writes the manifests, and copies this file beside them.
stores:
  # To try another encoder, change this line alone, in a new folder. The papers' encoder is
  # {encoder: swin, weights: kinetics400, grid: 2}.
  features: {encoder: light, grid: 2}

datasets:  # The first three have the same test clips, and the last three divide those clips.
  all: {source: all.csv, store: features}
  train-128: {source: train-128.csv, store: features, labels: train-128}
  train-32: {source: train-32.csv, store: features, labels: train-32}
  ucfrep: {source: ucfrep.csv, store: features, labels: ucfrep}
  quva: {source: quva.csv, store: features, labels: quva}
  countix: {source: countix.csv, store: features, labels: countix}

runs:
  # Every run has the same number of steps. With no hold-out, it keeps its last epoch.
  htrm: &htrm {dataset: all, head: htrm, seeds: [0, 1], settings: &schedule {steps: 400, holdout: 0}}
  transrac: {<<: *htrm, head: transrac}
  fca: &fca {<<: *htrm, head: fca}
  fc-v: {<<: *htrm, head: fc-v}
  v-v: {<<: *htrm, head: v-v}
  # An untrained fca is the rule "length ÷ first cycle's length". As a run, it gets paired intervals.
  rule: {dataset: all, head: fca, settings: {steps: 1, holdout: 0, lr: 1e-12, tka.k: 0}}

  htrm-128: {<<: *htrm, dataset: train-128}
  htrm-32: {<<: *htrm, dataset: train-32}
  fca-128: {<<: *fca, dataset: train-128}
  fca-32: {<<: *fca, dataset: train-32}

  htrm-no-context: {<<: *htrm, sweep: {context: [false]}}
  htrm-no-dropping: {<<: *htrm, sweep: {drop_rate: [0]}}
  htrm-no-fusion: {<<: *htrm, sweep: {fusion: [false]}}
  htrm-similarity: {<<: *htrm, sweep: {similarity: [none, self-attention, dual-softmax]}}
  htrm-dropout: {<<: *htrm, sweep: {drop: [element]}}
  htrm-scales: {<<: *htrm, sweep: {scales: [[1], [4], [8]]}}
  htrm-heads: {<<: *htrm, sweep: {heads: [2, 8]}}

  # FCA-RAC's ablations start from the published head, since our additions would hide their effect.
  fca-published: &published
    <<: *fca
    settings: {<<: *schedule, output: density, motion: false, supervise: first, augment.pause: 0}
  fca-kernels: {<<: *published, sweep: {kernels: [[4], [2, 3, 4, 5, 6]]}}
  fca-neighbours: {<<: *published, sweep: {tka.k: [0, 1]}}
  fca-average: {<<: *published, sweep: {tka.fusion: [average]}}
  fca-count-loss: {<<: *published, sweep: {loss.density: [0]}}
  fc-v-published: {<<: *htrm, head: fc-v, sweep: {output: [density]}}
  v-v-published: {<<: *htrm, head: v-v, sweep: {output: [density]}}

evaluations:  # Each row is compared with the first.
  heads: {runs: [htrm, transrac]}
  first-cycle-heads: {runs: [rule, fca, fc-v, v-v]}
  ucfrep: {runs: [htrm, transrac, fca, fc-v, v-v], dataset: ucfrep}
  quva: {runs: [htrm, transrac, fca, fc-v, v-v], dataset: quva}
  countix: {runs: [htrm, transrac], dataset: countix}  # It has no first cycles.
  htrm-curve: {runs: [htrm, htrm-128, htrm-32]}
  fca-curve: {runs: [fca, fca-128, fca-32]}
  htrm-ablations:
    runs: [
      htrm, htrm-no-context, htrm-no-dropping, htrm-no-fusion, htrm-similarity, htrm-dropout,
      htrm-scales, htrm-heads,
    ]
  fca-ablations:
    runs: [
      fca-published, fca-kernels, fca-neighbours, fca-average, fca-count-loss, fc-v-published,
      v-v-published, fca,
    ]

reports: false
