#ifndef MESHC_NAMED_ATTRIBUTES
#define MESHC_NAMED_ATTRIBUTES

include "ir/named/types.td"

def MeshAttr : AttrDef<NamedDialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "the devices, as a grid with named dimensions";
  let description = "Written `#named.mesh<batch=4, model=2>`. With no dimension it is one device.";
  let parameters = (ins ArrayRefParameter<"Dimension">:$dims);
  let builders = [AttrBuilder<(ins "const Extents&":$mesh)>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def RulesParameter : AttrParameter<"Rules", "rules"> {
  let cppAccessorType = "const Rules&";
}

def LayoutAttr : AttrDef<NamedDialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "the mesh dimensions that split each tensor dimension";
  let description = "Written `#named.layout<batch:node+gpu, heads:model>`.";
  let parameters = (ins RulesParameter:$rules);
  let hasCustomAssemblyFormat = 1;
}

def ConvolutionPart : NamedEnum<"ConvolutionPart", ["input", "filter", "output"]>;

class Geometry<string value> : DefaultValuedParameter<"int64_t", value>;

def WindowAttr : AttrDef<NamedDialect, "Window"> {
  let mnemonic = "window";
  let summary = "how a convolution or a pool slides along one dimension";
  let description = [{
    At the output's position o along `dim`, tap t of `size` meets the input's position
    o * stride + t * dilation - padding, if the input has that. A filter has its taps along `taps`.
  }];
  let parameters = (ins "mlir::StringAttr":$dim, OptionalParameter<"mlir::StringAttr">:$taps,
                        "int64_t":$size, Geometry<"1">:$stride, Geometry<"1">:$dilation,
                        Geometry<"0">:$padding);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    /// From the first tap to the last, in positions.
    int64_t getSpan() const;
    /// The same window between parts of its tensors, which begin at these indices.
    WindowAttr within(int64_t firstInput, int64_t firstOutput, int64_t firstTap, int64_t taps) const;
  }];
}

class Capability<string type, string description> : DefaultValuedParameter<type, "0", description>;

def TargetAttr : AttrDef<NamedDialect, "Target"> {
  let mnemonic = "target";
  let summary = "what a kind of device can do, and what it does well";
  let description = "Passes ask for a capability, and never which device it is.";
  let parameters = (ins
    Capability<"bool", "a 16-bit product can apply GELU, or sum a factor">:$product_epilogues,
    Capability<"bool", "attention's gradient needs scratch memory">:$attention_workspace,
    Capability<"int64_t", "this many rows of a reduction keep it busy">:$busy_rows,
    Capability<"int64_t", "a longer row is worth reducing in two stages">:$long_row,
    Capability<"int64_t", [{a kernel with this many sums across memory is a good place to write
                            whole tensors; with 0, none is}]>:$busy_column_sums,
    Capability<"int64_t", [{a kernel over no more entries takes about as long as its
                            launch}]>:$launch_bound_entries,
    Capability<"int64_t", [{a value is stored if computing it again would read more than this
                            percentage of its own bytes}]>:$recompute_percent,
    Capability<"int64_t", [{sums across memory first make about this many partial sums; with 0,
                            they make none}]>:$partial_entries,
    Capability<"int64_t", "a product with this many results keeps it busy">:$chunk_entries,
    Capability<"int64_t", [{its fast products need rows of a multiple of this many
                            entries}]>:$product_alignment,
    Capability<"int64_t", [{overlap may add this percentage to a block's memory; with 0, only
                            buckets and gathers ahead overlap}]>:$overlap_percent,
    Capability<"int64_t", "a piece of a product has at least this many results">:$piece_entries,
    Capability<"int64_t", "this many devices share their fastest links">:$node_devices,
    Capability<"int64_t", [{this many tokens of a prompt repay reading the
                            weights}]>:$prefill_tokens,
    Capability<"int64_t", [{a convolution copies about this many entries of its patches at a time;
                            with 0, it reads them in place}]>:$patch_entries,
    // Nominal times, in the operations that a product would do meanwhile.
    Capability<"int64_t", "of starting a kernel">:$launch_cost,
    Capability<"int64_t", "of a byte of memory">:$byte_cost,
    Capability<"int64_t", "of a byte sent within a node">:$node_byte_cost,
    Capability<"int64_t", "of a byte sent to another node">:$network_byte_cost);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    static TargetAttr getCpu(mlir::MLIRContext* context);
    static TargetAttr getGpu(mlir::MLIRContext* context);
  }];
}

#endif  // MESHC_NAMED_ATTRIBUTES
