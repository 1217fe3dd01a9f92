include "ir/named/types.td"
include "ir/spmd/enums.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def SpmdDialect : Dialect {
  let name = "spmd";
  let cppNamespace = "::meshc::spmd";
  let summary = "What one device knows of, and exchanges with, the others";
  let description = [{
    `axes` are positions in the mesh. The devices that differ only along them form a group, in which
    a device's index is row-major over the axes in the order given. All devices run one program, so
    a collective that is waited for at once is a pure function of its operand. In a scheduled program,
    every collective is a `start` and a `wait`.

    Until `form-pipeline`, the microbatches count as one more mesh dimension, after the last.
  }];
  let extraClassDeclaration = "void addPipelineOps();";
}
