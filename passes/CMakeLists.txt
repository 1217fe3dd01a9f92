add_library(meshc_passes STATIC
  common/casts.cc
  common/deferral.cc
  common/dependencies.cc
  common/gradient_terms.cc
  common/microbatches.cc
  common/parameters.cc
  common/sums.cc
  common/variance.cc
  communicate/bucket_gradients.cc
  communicate/defer_sums.cc
  communicate/form_pipeline.cc
  communicate/form_reduce_scatter.cc
  communicate/gather_ahead.cc
  communicate/merge_reductions.cc
  communicate/pack_collectives.cc
  communicate/segments.cc
  communicate/task_builder.cc
  differentiate/differentiate.cc
  fuse/accumulate_scatters.cc
  fuse/arrange_operands.cc
  fuse/fuse_epilogues.cc
  fuse/fuse_loops.cc
  fuse/fusion_plan.cc
  fuse/kernel_builder.cc
  fuse/merge_loops.cc
  fuse/pack_attention_gradients.cc
  fuse/share_kernels.cc
  fuse/split_reductions.cc
  fuse/strides.cc
  fuse/widen_library_calls.cc
  generate/cpu_target.cc
  generate/cuda_expressions.cc
  generate/cuda_kernel.cc
  generate/cuda_target.cc
  generate/cuda_tiling.cc
  generate/description.cc
  generate/host_program.cc
  generate/labels.cc
  generate/pipeline_loop.cc
  generate/pointers.cc
  generate/random_ops.cc
  generate/text.cc
  generate/vectorize_kernels.cc
  partition/apply_precision.cc
  partition/local_program.cc
  partition/nest_concats.cc
  partition/partition.cc
  partition/shard_state.cc
  partition/split_microbatches.cc
  pipeline.cc
  recompute/hoist_invariants.cc
  recompute/min_cut.cc
  recompute/save_activations.cc
  schedule/buffer_kinds.cc
  schedule/buffers.cc
  schedule/plan_arena.cc
  schedule/summary.cc
  schedule/verify_collectives.cc
  validate/pad_dimensions.cc
  validate/strategy_faults.cc
  validate/validate_layout.cc)
target_link_libraries(meshc_passes PUBLIC meshc_ir)
target_precompile_headers(meshc_passes REUSE_FROM meshc_ir)
meshc_tablegen(meshc_passes passes.td
  passes.h.inc "-gen-pass-decls -name Meshc"
  passes.md -gen-pass-doc)
