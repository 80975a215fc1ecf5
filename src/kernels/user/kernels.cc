#include "sluice/kernels.h"

#include <dlfcn.h>

#include "base/fail.h"
#include "base/text.h"
#include "io/file.h"
#include "kernels/user/block.h"
#include "kernels/user/body.h"
#include "kernels/user/guard.h"
#include "kernels/user/resource.h"
#include "program/body.h"

namespace sluice {
namespace {

// A set is never changed in place, since programs and cached plans may hold it.
std::shared_ptr<const KernelsBody> extended(const std::shared_ptr<const KernelsBody>& old,
                                            std::string_view what, const std::string& name,
                                            FunctionRef<void(KernelsBody&, Registry&)> extend) {
  auto body = old ? std::make_shared<KernelsBody>(*old) : std::make_shared<KernelsBody>();
  auto registry = std::make_shared<Registry>(*body->registry);
  try {
    if (name.empty()) fail("it needs a name");
    extend(*body, *registry);
  } catch (const Error& error) {
    fail<InvalidInput>("cannot add the {} {}: {}", what, quote(name), error.what());
  }
  body->registry = std::move(registry);
  return body;
}

template <class Function>
Function* plugin_function(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail("the library does not use SLUICE_PLUGIN");
  return reinterpret_cast<Function*>(symbol);
}

}  // namespace

Kernels& Kernels::add(Kernel kernel) {
  const std::string name = kernel.name;
  body_ = extended(body_, "kernel", name, [&](KernelsBody& body, Registry& registry) {
    registry.add(guarded(body, std::move(kernel)));
  });
  return *this;
}

Kernels& Kernels::add_function(const std::string& name, detail::UserFunction function,
                               const KernelOptions& options) {
  body_ = extended(body_, "kernel", name, [&](KernelsBody& body, Registry& registry) {
    registry.add(guarded(body, describe_function(body, name, std::move(function), options)));
  });
  return *this;
}

Kernels& Kernels::add_erased_block(const std::string& name, detail::BlockFunction function,
                                   const BlockOptions& options, Origin origin) {
  body_ = extended(body_, "block", name, [&](KernelsBody& body, Registry& registry) {
    registry.add_block(name, std::make_shared<const UserBlock>(
                                 body.kinds, name, std::move(function), options, origin));
  });
  return *this;
}

Kernels& Kernels::add_kind(detail::UserResourceKind kind) {
  const auto shared = std::make_shared<const detail::UserResourceKind>(std::move(kind));
  body_ = extended(body_, "resource", shared->name, [&](KernelsBody& body, Registry& registry) {
    if (!shared->save != !shared->restore) fail("it needs both save and restore, or neither");
    const auto [entry, added] = body.kinds.emplace(*shared->type, shared);
    if (!added) fail("its C++ type is the resource {} already", quote(entry->second->name));
    registry.add_resource(shared->name, restorer_of(shared));
  });
  return *this;
}

Kernels& Kernels::load_plugin(const std::filesystem::path& library) {
  try {
    // dlopen() would search the system's folders for a name without a slash. The handle is never
    // closed, because tensors that outlive the set may still call the library's release hooks.
    void* handle = dlopen((std::filesystem::path(".") / library).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      const std::string cause = dlerror();
      std::error_code ignored;
      // open_to_read() gives a specific error for a Git LFS pointer.
      if (std::filesystem::is_regular_file(library, ignored)) open_to_read(library);
      fail("{}", cause);
    }
    const int built_for = plugin_function<int()>(handle, "sluice_plugin_interface")();
    if (built_for != kPluginInterface) {
      fail("it was built for plugin interface {}, but this sluice has {}; compile it again",
           built_for, kPluginInterface);
    }
    Kernels grown = *this;
    call_users_code(
        [&] { plugin_function<void(Kernels&)>(handle, "sluice_plugin_add_kernels")(grown); });
    return *this = std::move(grown);
  } catch (const Error& error) {
    fail<InvalidInput>("cannot load the plugin {}: {}", quote(library.string()), error.what());
  }
}

Program Program::with_kernels(const Kernels& kernels) const {
  return ProgramBody::wrap(body_->with_kernels(KernelsBody::registry_of(kernels)));
}

}  // namespace sluice
