# What the phases share, and then one folder for each phase, in the order in which they run.
set(phases decode evaluate differentiate validate partition recompute communicate fuse schedule)
list(TRANSFORM phases PREPEND passes/)
meshc_folder(passes          USES ir)
meshc_folder(passes/common   USES passes)
foreach(phase ${phases})
  meshc_folder(${phase}      USES passes/common)
endforeach()
meshc_folder(passes/generate USES passes/schedule)
meshc_folder(passes/compile  USES ${phases} passes/generate)

meshc_reuse_mlir_headers(passes/common ${phases} passes/generate passes/compile)
meshc_tablegen(passes.td
  passes.h.inc "-gen-pass-decls -name Meshc"
  passes.md -gen-pass-doc)
