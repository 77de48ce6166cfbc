# Every head and builtin on three encoders' features, cross-validated: the table in docs/results.md.
# benchmarks/real_video.py runs it on the real samples. For your own videos, copy it beside a
# manifest named clips.csv, and run: pipeline run real-video.yaml
datasets:
  light: {source: clips.csv}
  swin: {source: clips.csv}
  dinov2: {source: clips.csv}

stores:  # dense reads a grid of 3, and the other heads pool it to 2.
  light: {encoder: light, grid: 3}
  swin: {encoder: swin, weights: imagenet, grid: 3}
  dinov2: {encoder: "hf:facebook/dinov2-small", grid: 3}

runs:
  dense-light: {dataset: light, head: dense, folds: 3}
  htrm-light: {dataset: light, head: htrm, folds: 3}
  transrac-light: {dataset: light, head: transrac, folds: 3}
  fca-light: {dataset: light, head: fca, folds: 3}
  fc-v-light: {dataset: light, head: fc-v, folds: 3}
  v-v-light: {dataset: light, head: v-v, folds: 3}
  dense-swin: {dataset: swin, head: dense, folds: 3}
  htrm-swin: {dataset: swin, head: htrm, folds: 3}
  transrac-swin: {dataset: swin, head: transrac, folds: 3}
  fca-swin: {dataset: swin, head: fca, folds: 3}
  fc-v-swin: {dataset: swin, head: fc-v, folds: 3}
  v-v-swin: {dataset: swin, head: v-v, folds: 3}
  dense-dinov2: {dataset: dinov2, head: dense, folds: 3}
  htrm-dinov2: {dataset: dinov2, head: htrm, folds: 3}
  transrac-dinov2: {dataset: dinov2, head: transrac, folds: 3}
  fca-dinov2: {dataset: dinov2, head: fca, folds: 3}
  fc-v-dinov2: {dataset: dinov2, head: fc-v, folds: 3}
  v-v-dinov2: {dataset: dinov2, head: v-v, folds: 3}

evaluations:
  heads:
    runs: [
      builtin,
      dense-light, htrm-light, transrac-light, fca-light, fc-v-light, v-v-light,
      dense-swin, htrm-swin, transrac-swin, fca-swin, fc-v-swin, v-v-swin,
      dense-dinov2, htrm-dinov2, transrac-dinov2, fca-dinov2, fc-v-dinov2, v-v-dinov2,
    ]

reports: false
