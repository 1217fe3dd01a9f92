# From the bottom up. docs/architecture.md says what each holds.
meshc_folder(ir/include/meshc)
meshc_folder(ir/layout)
meshc_folder(ir/named  USES ir/layout)
meshc_folder(ir/spmd   USES ir/named)
meshc_folder(ir/loop   USES ir/named)
meshc_folder(ir/dsl    USES ir/named ir/include/meshc)
meshc_folder(ir        USES ir/spmd ir/loop)

target_include_directories(meshc_ir_include_meshc INTERFACE include)
target_link_libraries(meshc_ir_layout PUBLIC meshc_mlir)
# Reading these takes over half of the time of a file that works with MLIR.
target_precompile_headers(meshc_ir_named PRIVATE
  <mlir/Bytecode/BytecodeOpInterface.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/PatternMatch.h>
  <mlir/Interfaces/InferTypeOpInterface.h>
  <mlir/Interfaces/SideEffectInterfaces.h>
  <mlir/Pass/Pass.h>)
meshc_reuse_mlir_headers(ir ir/spmd ir/loop ir/dsl)

foreach(dialect named spmd loop)
  meshc_tablegen(${dialect}/ops.td
    ${dialect}/ops.h.inc -gen-op-decls
    ${dialect}/ops.cc.inc -gen-op-defs
    ${dialect}/dialect.h.inc "-gen-dialect-decls -dialect=${dialect}"
    ${dialect}/dialect.cc.inc "-gen-dialect-defs -dialect=${dialect}"
    ${dialect}/ops.md "-gen-dialect-doc -dialect=${dialect}")
endforeach()
meshc_tablegen(named/types.td
  named/types.h.inc "-gen-typedef-decls -typedefs-dialect=named"
  named/types.cc.inc "-gen-typedef-defs -typedefs-dialect=named")
meshc_tablegen(named/attributes.td
  named/enums.h.inc -gen-enum-decls
  named/enums.cc.inc -gen-enum-defs
  named/attributes.h.inc -gen-attrdef-decls
  named/attributes.cc.inc -gen-attrdef-defs)
meshc_tablegen(named/interfaces.td
  named/interfaces.h.inc -gen-op-interface-decls
  named/interfaces.cc.inc -gen-op-interface-defs)
meshc_tablegen(spmd/enums.td
  spmd/enums.h.inc -gen-enum-decls
  spmd/enums.cc.inc -gen-enum-defs)
meshc_tablegen(spmd/pipeline.td
  spmd/pipeline.h.inc -gen-op-decls
  spmd/pipeline.cc.inc -gen-op-defs
  spmd/pipeline.md -gen-op-doc)
