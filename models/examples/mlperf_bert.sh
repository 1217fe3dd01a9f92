#!/usr/bin/env bash
#SBATCH --nodes=128
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#
# BERT-large on 1,024 A100s, with the recipe of Samsung's entry in MLPerf Training v2.0.
#
#   meshc build bert --config models/examples/bert_large.json --mesh batch:1024 \
#     --set batch=16384,max_predictions=76 --precision f16 --target cuda --arch sm_80 -o bert
#   sbatch models/examples/mlperf_bert.sh ./bert WEIGHTS TRAINING_DATA EVALUATION_DATA
set -euo pipefail

if (($# != 4)); then
  echo "usage: sbatch mlperf_bert.sh EXECUTABLE WEIGHTS TRAINING_DATA EVALUATION_DATA" >&2
  exit 2
fi

srun "$1" --init "$2" --data "$3" --eval-data "$4" \
  --lr 3.9299421615882676e-4 --warmup-start -16 --warmup-steps 82 \
  --schedule polynomial --decay-start 82 --decay-end 179 --end-lr 4.94549100544884e-5 \
  --beta1 0.8003575444254268 --beta2 0.8174653681457493 --epsilon 1e-9 \
  --weight-decay 0.0028861703130042965 \
  --eval-every-samples 325000 --stop-at masked_lm_accuracy=0.72 \
  --steps 299 --max-samples 5000000 --mllog --metrics metrics.jsonl
