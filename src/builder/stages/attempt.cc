#include "builder/stages/attempt.h"

#include "builder/core/scopes.h"
#include "builder/stages/emit.h"

namespace sluice {

Attempt attempt(Builder& b, std::string_view name, const std::vector<Type>& types,
                const Function& body, Origin origin) {
  const OriginScope at_caller(b, origin);
  const Var result = b.channel(types, 1).named("outcome");
  const auto run_body = [&] {
    std::optional<std::vector<Var>> values;
    b.scope([&] { values.emplace(body()); }, {.cancel = true});
    b.send(result, as_operands(*values), {.is_copy = true});
  };
  building::emit_contained(b, [&] { b.go(name, run_body); }, origin);
  b.close(result);
  return b.try_recv(result);
}

}  // namespace sluice
