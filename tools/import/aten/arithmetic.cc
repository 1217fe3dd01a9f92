// Elementwise arithmetic, comparisons and logic, also on Python's symbolic numbers.

#include <cfloat>
#include <cmath>
#include <numbers>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

using Terms = std::vector<Term>;

Term test(const char* name, const Operand& x, const Operand& y) { return pointwise(name, {x, y}); }
Term floor_of(const Term& x) { return x->type == Type::f32 ? pointwise("floor", {x}) : x; }
Term truncated(const Term& x) { return where(test("<", x, 0), -floor_of(-x), floor_of(x)); }

Term floor_quotient(const Term& x, const Term& y) {
  return x->type == Type::f32 ? floor_of(x / y) : pointwise("floor_div", {x, y});
}

Term truncated_quotient(const Term& x, const Term& y) {
  if (x->type == Type::f32) return truncated(x / y);
  return where(test("!=", test("<", x, 0), test("<", y, 0)), -floor_quotient(-x, y),
               floor_quotient(x, y));
}

/// Halves go to the even neighbour.
Term rounded(const Term& x) {
  if (x->type != Type::f32) return x;
  const Term below = floor_of(x), rest = x - below;
  const Term is_odd = test("!=", floor_of(below / 2) * 2, below);
  return where(test("||", test(">", rest, 0.5), test("&&", test("==", rest, 0.5), is_odd)),
               below + 1, below);
}

Term power(const Term& x, const Term& y) {
  const Term real = cast(x, Type::f32);
  if (y.is_literal(1)) return x;
  if (y.is_literal(2)) return pointwise("square", {x});
  if (y.is_literal(3)) return x * pointwise("square", {x});
  if (y.is_literal(0.5)) return pointwise("sqrt", {real});
  if (y.is_literal(-0.5)) return pointwise("rsqrt", {real});
  if (y.is_literal(-1)) return pointwise("reciprocal", {real});
  const Term result = pointwise("pow", {real, cast(y, Type::f32)});
  return x->type == Type::f32 ? result : floor_of(result + 0.5);
}

/// Booleans add and multiply as the numbers 0 and 1.
Type numeric(Type type) { return std::max(type, Type::i32); }

Rules::mapped_type unary(const std::function<Term(const Term&)>& function) {
  return [=](const Invocation& call) {
    const Array x = call.operand();
    return x.with(function(cast(x.term, std::max(numeric(x.type()), call.type()))));
  };
}

Rules::mapped_type binary(const std::function<Term(const Term&, const Term&)>& function) {
  return [=](const Invocation& call) {
    const Array x = call.operand(0), y = call.operand(1);
    return call.map({x, y}, numeric(std::max({x.type(), y.type(), call.type()})),
                    [&](const Terms& t) { return function(t[0], t[1]); });
  };
}

Rules::mapped_type named_binary(const char* name) {
  return binary([=](const Term& x, const Term& y) { return pointwise(name, {x, y}); });
}

/// x + sign * alpha * y
Rules::mapped_type adding(const char* name, bool is_reversed = false) {
  return [=](const Invocation& call) {
    return binary([&](const Term& x, const Term& y) {
      const double alpha = call.real("alpha", 1);
      return is_reversed ? pointwise(name, {y, alpha * x}) : pointwise(name, {x, alpha * y});
    })(call);
  };
}

/// A bitwise op in which one integer is a truth value, as when a mask of ids meets a boolean one.
Term on_lowest_bit(const std::string& name, const Term& x, const Term& y) {
  const auto is_truth = [](const Term& t) {
    return t.is_literal(1) || t.is_literal(0) ||
           (t.is(Op::pointwise, "cast") && t->operands[0]->type == Type::boolean);
  };
  if (!is_truth(x) && !is_truth(y)) throw Unsupported("it works on integers' bits");
  const Term both = pointwise("%", {x, 2}) * pointwise("%", {y, 2});
  return name == "&&" ? both : x + y - both * (name == "||" ? 1 : 2);
}

Rules::mapped_type logical(const char* name, bool is_bitwise) {
  return [=](const Invocation& call) {
    const bool is_unary = name == std::string_view("!");
    if (is_bitwise && call.type() != Type::boolean) {
      if (is_unary) return unary([](const Term& x) { return -1 - x; })(call).arrays[0];
      return call.map({call.operand(0), call.operand(1)}, Type::i32,
                      [&](const Terms& t) { return on_lowest_bit(name, t[0], t[1]); });
    }

    return call.map({call.operand(0), call.operand(is_unary ? 0 : 1)}, Type::boolean,
                    [&](const Terms& t) {
                      return is_unary ? pointwise(name, {t[0]}) : pointwise(name, {t[0], t[1]});
                    });
  };
}

Array choosing(const Invocation& call, const Array& condition, const Array& x, const Array& y) {
  const Letters axes = common_axes({condition, x, y});
  return {where(condition.as(Type::boolean).at(axes), x.as(call.type()).at(axes),
                y.as(call.type()).at(axes)),
          axes};
}

/// An entry that lies at a bound gets the whole gradient, which `maximum` would share.
Results clamp(const Invocation& call) {
  Array x = call.operand();
  for (const auto& [bound, beyond, integral] :
       {std::array{"min", "<", "maximum"}, std::array{"max", ">", "minimum"}}) {
    if (!call.has(bound)) continue;
    x = call.map({x, call.array(bound)}, numeric(call.type()), [&](const Terms& t) {
      return call.type() == Type::f32 ? where(test(beyond, t[0], t[1]), t[1], t[0])
                                      : pointwise(integral, {t[0], t[1]});
    });
  }
  return x;
}

Results divide(const Invocation& call) {
  const std::string mode = call.text("rounding_mode");
  if (!mode.empty()) return binary(mode == "floor" ? floor_quotient : truncated_quotient)(call);
  return call.map({call.operand(0), call.operand(1)}, Type::f32,
                  [](const Terms& t) { return t[0] / t[1]; });
}

Results copy(const Invocation& call) {
  return call.map({call.operand(0), call.operand(1)}, call.type(),
                  [](const Terms& t) { return t[1]; });
}

}  // namespace

Rules arithmetic_rules() {
  const auto exp = [](const Term& x) { return pointwise("exp", {x}); };
  const auto log = [](const Term& x) { return pointwise("log", {x}); };
  Rules rules{
      {"add", adding("+")},
      {"sub", adding("-")},
      {"rsub", adding("-", /*is_reversed=*/true)},
      {"div", divide},
      {"pow", binary(power)},
      {"floor_divide", binary(floor_quotient)},
      {"remainder", binary([](const Term& x, const Term& y) {
         return x->type == Type::f32 ? x - floor_quotient(x, y) * y : pointwise("%", {x, y});
       })},
      {"fmod",
       binary([](const Term& x, const Term& y) { return x - truncated_quotient(x, y) * y; })},
      {"floor", unary(floor_of)},
      {"ceil", unary([](const Term& x) { return -floor_of(-x); })},
      {"trunc", unary(truncated)},
      {"round",
       [](const Invocation& call) {
         const double scale = std::pow(10, call.real("decimals", 0));
         return unary([=](const Term& x) { return rounded(x * scale) / scale; })(call);
       }},
      {"exp2", unary([=](const Term& x) { return exp(x * std::numbers::ln2); })},
      {"log2", unary([=](const Term& x) { return log(x) / std::numbers::ln2; })},
      {"log10", unary([=](const Term& x) { return log(x) / std::numbers::ln10; })},
      {"tan", unary([](const Term& x) { return pointwise("sin", {x}) / pointwise("cos", {x}); })},
      {"sinh", unary([](const Term& x) {
         return (pointwise("expm1", {x}) - pointwise("expm1", {-x})) / 2;
       })},
      {"cosh", unary([=](const Term& x) { return (exp(x) + exp(-x)) / 2; })},
      {"asinh", unary([](const Term& x) {
         const Term sign = where(test("<", x, 0), -1, literal(x.graph(), 1, Type::f32)),
                    size = sign * x;
         return sign * pointwise("log1p", {size + x * x / (1 + pointwise("sqrt", {x * x + 1}))});
       })},
      {"acosh", unary([=](const Term& x) { return log(x + pointwise("sqrt", {x * x - 1})); })},
      {"atanh", unary([](const Term& x) {
         return (pointwise("log1p", {x}) - pointwise("log1p", {-x})) / 2;
       })},
      {"frac", unary([](const Term& x) { return x - truncated(x); })},
      {"logit",
       [=](const Invocation& call) {
         return unary([&](Term x) {
           if (const double least = call.real("eps", -1); least >= 0)
             x = where(test("<", x, least), least, where(test(">", x, 1 - least), 1 - least, x));
           return log(x / (1 - x));
         })(call);
       }},
      {"hypot",
       binary([](const Term& x, const Term& y) { return pointwise("sqrt", {x * x + y * y}); })},
      {"isnan", unary([](const Term& x) { return test("!=", x, x); })},
      {"isinf", unary([](const Term& x) {
         return test("==", pointwise("abs", {cast(x, Type::f32)}), INFINITY);
       })},
      {"isfinite",
       unary([](const Term& x) { return pointwise("is_finite", {cast(x, Type::f32)}); })},
      {"nan_to_num",
       [](const Invocation& call) {
         return unary([&](const Term& x) {
           const Term infinite = where(test(">", x, 0), call.real("posinf", FLT_MAX),
                                       literal(call.graph, call.real("neginf", -FLT_MAX), x->type));
           return where(pointwise("is_finite", {cast(x, Type::f32)}), x,
                        where(test("!=", x, x), call.real("nan", 0), infinite));
         })(call);
       }},
      {"lerp",
       [](const Invocation& call) {
         return call.map({call.operand(0), call.operand(1), call.operand(2)}, Type::f32,
                         [](const Terms& t) { return t[0] + t[2] * (t[1] - t[0]); });
       }},
      {"where",
       [](const Invocation& call) {
         if (!call.has("other")) throw Unsupported("its shape depends on a tensor's values");
         return choosing(call, call.operand(0), call.operand(1), call.operand(2));
       }},
      {"masked_fill",
       [](const Invocation& call) {
         return choosing(call, call.array("mask"), call.array("value"), call.operand());
       }},
      {"logaddexp",
       binary([=](const Term& x, const Term& y) { return x + pointwise("softplus", {y - x}); })},
      {"xlogy", binary([=](const Term& x, const Term& y) {
         return x * log(where(test("==", x, 0), 1, y));
       })},
      {"copy", copy},
      {"fill", copy}};
  for (const char* name : {"abs", "cos", "erf", "exp", "expm1", "log", "log1p", "neg", "reciprocal",
                           "rsqrt", "sign", "sin", "sqrt", "square"}) {
    rules[name] = unary([=](const Term& x) { return pointwise(name, {x}); });
  }
  for (const auto& [op, name] : {std::pair{"mul", "*"},
                                 {"maximum", "maximum"},
                                 {"minimum", "minimum"},
                                 {"eq", "=="},
                                 {"ne", "!="},
                                 {"lt", "<"},
                                 {"le", "<="},
                                 {"gt", ">"},
                                 {"ge", ">="}}) {
    rules[op] = named_binary(name);
  }
  for (const auto& [word, name] : {std::pair<std::string, const char*>{"and", "&&"},
                                   {"or", "||"},
                                   {"xor", "!="},
                                   {"not", "!"}}) {
    rules["logical_" + word] = logical(name, /*is_bitwise=*/false);
    rules["bitwise_" + word] = rules["__" + word + "__"] = logical(name, /*is_bitwise=*/true);
  }
  for (const auto& [op, name] : {std::pair{"addcmul", "*"}, {"addcdiv", "/"}}) {
    rules[op] = [function = name](const Invocation& call) {
      return call.map({call.operand(0), call.operand(1), call.operand(2)}, Type::f32,
                      [&](const Terms& t) {
                        return t[0] + call.real("value", 1) * pointwise(function, {t[1], t[2]});
                      });
    };
  }
  for (const char* op : {"clamp", "clip", "clamp_min", "clamp_max"}) rules[op] = clamp;
  for (const char* op : {"clone", "_to_copy", "lift_fresh_copy", "item", "sym_float", "positive"})
    rules[op] = [](const Invocation& call) { return call.operand(); };
  for (const auto& [alias, op] : {std::pair{"sgn", "sign"},
                                  {"multiply", "mul"},
                                  {"subtract", "sub"},
                                  {"divide", "div"},
                                  {"true_divide", "div"},
                                  {"truediv", "div"},
                                  {"floordiv", "floor_divide"},
                                  {"mod", "remainder"},
                                  {"negative", "neg"},
                                  {"less", "lt"},
                                  {"greater", "gt"},
                                  {"less_equal", "le"},
                                  {"greater_equal", "ge"},
                                  {"not_equal", "ne"},
                                  {"_sym_sqrt", "sqrt"},
                                  {"sym_max", "maximum"},
                                  {"sym_min", "minimum"},
                                  {"special_erf", "erf"}}) {
    rules[alias] = rules.at(op);
  }
  return rules;
}

}  // namespace meshc::importer
