# HTRM-Net's Tables V to VIII and Figure 4, on RepCount-A. Each model is trained once.
# Copy this file beside a datasets/ folder, and run: pipeline run htrm-net-ablations.yaml
datasets:
  repcount: {source: datasets/repcount}

runs:
  htrm-repcount: &htrm {dataset: repcount, head: htrm, preset: paper}
  htrm-no-context: {<<: *htrm, settings: {context: false}}
  htrm-no-similarity: {<<: *htrm, settings: {similarity: none}}
  htrm-no-dropping: {<<: *htrm, settings: {drop_rate: 0}}
  htrm-no-fusion: {<<: *htrm, settings: {fusion: false}}
  htrm-one-mode:
    <<: *htrm
    sweep: {similarity: [self-attention, dual-softmax], drop: [element, matrix]}
  htrm-dropout: {<<: *htrm, settings: {drop: element}}
  htrm-scales: {<<: *htrm, sweep: {scales: [[1], [4], [8], [1, 4], [1, 8]]}}
  htrm-heads: {<<: *htrm, sweep: {heads: [2, 8]}}
  # The text does not list the figure's values of p; these are ours.
  htrm-drop-rate: {<<: *htrm, sweep: {drop_rate: [0.1, 0.2, 0.4, 0.5]}}
  htrm-reach: {<<: *htrm, sweep: {context_reach: [0, 1, 3, 4]}}

evaluations:
  table-5:
    runs: [htrm-no-context, htrm-no-similarity, htrm-no-dropping, htrm-no-fusion, htrm-repcount]
  table-6: {runs: [htrm-one-mode, htrm-dropout, htrm-repcount]}
  table-7: {runs: [htrm-scales, htrm-repcount]}
  table-8: {runs: [htrm-heads, htrm-repcount]}
  figure-4-p: {runs: [htrm-no-dropping, htrm-drop-rate, htrm-repcount]}
  figure-4-reach: {runs: [htrm-reach, htrm-repcount]}
