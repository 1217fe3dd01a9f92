#include "ir/named/ops.h"

#include "ir/named/dialect.cc.inc"
#include "ir/named/interfaces.cc.inc"
#define GET_OP_CLASSES
#include "ir/named/ops.cc.inc"

void meshc::named::NamedDialect::initialize() {
  registerTypes();
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "ir/named/ops.cc.inc"
      >();
}
