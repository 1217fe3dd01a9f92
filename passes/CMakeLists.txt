add_library(meshc_passes STATIC
  communicate/form_reduce_scatter.cc
  communicate/merge_reductions.cc
  communicate/pack_collectives.cc
  differentiate/differentiate.cc
  fuse/accumulate_scatters.cc
  fuse/arrange_operands.cc
  fuse/fuse_loops.cc
  fuse/fusion_plan.cc
  fuse/kernel_builder.cc
  fuse/merge_loops.cc
  fuse/nest_concats.cc
  fuse/share_kernels.cc
  fuse/split_reductions.cc
  fuse/strides.cc
  generate/cpu_target.cc
  generate/cuda_target.cc
  generate/description.cc
  generate/host_program.cc
  generate/random_ops.cc
  generate/text.cc
  generate/vectorize_kernels.cc
  partition/partition.cc
  pipeline.cc
  recompute/hoist_invariants.cc
  recompute/min_cut.cc
  recompute/save_activations.cc
  schedule/buffers.cc
  schedule/plan_arena.cc
  schedule/summary.cc
  sums.cc
  validate/pad_dimensions.cc
  validate/validate_layout.cc)
target_link_libraries(meshc_passes PUBLIC meshc_ir)
meshc_tablegen(meshc_passes passes.td passes.h.inc "-gen-pass-decls -name Meshc")
