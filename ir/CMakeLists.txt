add_library(meshc_ir STATIC
  dialects.cc
  layout/layout.cc
  layout/syntax.cc
  loop/ops.cc
  named/attention.cc
  named/builder.cc
  named/dataflow.cc
  named/dialect.cc
  named/elementwise.cc
  named/indexing.cc
  named/local_builder.cc
  named/padding.cc
  named/program.cc
  named/reduction.cc
  named/regroup.cc
  named/reshard.cc
  named/scan.cc
  named/shape.cc
  named/types.cc
  spmd/ops.cc
  spmd/pipeline.cc
  spmd/timetable.cc)
target_link_libraries(meshc_ir PUBLIC meshc_mlir)
# Reading these takes over half of the time of a file that works with MLIR.
target_precompile_headers(meshc_ir PRIVATE
  <mlir/Bytecode/BytecodeOpInterface.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Interfaces/InferTypeOpInterface.h>
  <mlir/Interfaces/SideEffectInterfaces.h>
  <mlir/Pass/Pass.h>)

foreach(dialect named spmd loop)
  meshc_tablegen(meshc_ir ${dialect}/ops.td
    ${dialect}/ops.h.inc -gen-op-decls
    ${dialect}/ops.cc.inc -gen-op-defs
    ${dialect}/dialect.h.inc "-gen-dialect-decls -dialect=${dialect}"
    ${dialect}/dialect.cc.inc "-gen-dialect-defs -dialect=${dialect}"
    ${dialect}/ops.md "-gen-dialect-doc -dialect=${dialect}")
endforeach()
meshc_tablegen(meshc_ir spmd/pipeline.td
  spmd/pipeline.h.inc -gen-op-decls
  spmd/pipeline.cc.inc -gen-op-defs
  spmd/pipeline.md -gen-op-doc)
meshc_tablegen(meshc_ir spmd/index.td
  spmd/index.h.inc -gen-enum-decls
  spmd/index.cc.inc -gen-enum-defs)
meshc_tablegen(meshc_ir named/types.td
  named/types.h.inc "-gen-typedef-decls -typedefs-dialect=named"
  named/types.cc.inc "-gen-typedef-defs -typedefs-dialect=named"
  named/enums.h.inc -gen-enum-decls
  named/enums.cc.inc -gen-enum-defs)
meshc_tablegen(meshc_ir named/interfaces.td
  named/interfaces.h.inc -gen-op-interface-decls
  named/interfaces.cc.inc -gen-op-interface-defs)

# All that a model sees.
add_library(meshc_language INTERFACE)
target_include_directories(meshc_language INTERFACE include)

# An object library, so that all of it is there for the models that meshc loads.
add_library(meshc_dsl OBJECT
  dsl/arithmetic.cc
  dsl/attention.cc
  dsl/composites.cc
  dsl/digest.cc
  dsl/evaluation.cc
  dsl/model.cc
  dsl/order.cc
  dsl/overflow.cc
  dsl/recorder.cc
  dsl/roles.cc
  dsl/settings.cc
  dsl/structure.cc
  dsl/update.cc)
target_link_libraries(meshc_dsl PUBLIC meshc_ir meshc_language)
target_precompile_headers(meshc_dsl REUSE_FROM meshc_ir)

meshc_unity(meshc_ir meshc_dsl)
