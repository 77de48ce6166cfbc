# HTRM-Net's Tables II to IV: RepCount-A (regular and open-set), UCFRep, and across datasets.
# Copy this file beside a datasets/ folder, and run: pipeline run htrm-net.yaml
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
  htrm-repcount: {dataset: repcount, head: htrm, preset: paper}
  transrac-repcount: {dataset: repcount, head: transrac, preset: paper}
  htrm-open-set: {dataset: open-set, head: htrm, preset: paper}
  transrac-open-set: {dataset: open-set, head: transrac, preset: paper}
  htrm-ucfrep: {dataset: ucfrep, head: htrm, preset: paper}
  transrac-ucfrep: {dataset: ucfrep, head: transrac, preset: paper}

evaluations:
  table-2-regular: {runs: [transrac-repcount, htrm-repcount]}
  table-2-open-set: {runs: [transrac-open-set, htrm-open-set]}
  table-3: {runs: [transrac-ucfrep, htrm-ucfrep]}
  table-4-ucfrep: {runs: [transrac-repcount, htrm-repcount], dataset: ucfrep, split: val}
  table-4-quva: {runs: [transrac-repcount, htrm-repcount], dataset: quva}
