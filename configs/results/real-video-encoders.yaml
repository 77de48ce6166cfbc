# One head on three encoders, with the same clips and settings: see docs/results.md.
# benchmarks/real_video.py writes the manifests, and copies this file beside them.
# It takes few clips and one scale, because X-CLIP needs about 6 core-seconds a clip even so.
datasets:
  light: {source: small.csv}
  swin: {source: small.csv}
  xclip: {source: small.csv}

stores:
  light: {encoder: light, grid: 2}
  swin: {encoder: swin, weights: imagenet, grid: 2}
  xclip: {encoder: "hf:microsoft/xclip-base-patch32", grid: 2}

runs:
  encoder-light: &run
    dataset: light
    head: htrm
    settings: {scales: [8], steps: 400, holdout: 0}
    seeds: [0, 1, 2]
  encoder-swin: {<<: *run, dataset: swin}
  encoder-xclip: {<<: *run, dataset: xclip}

evaluations:
  encoders: {runs: [encoder-light, encoder-swin, encoder-xclip]}

reports: false
