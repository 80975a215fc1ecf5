#include "kernels/sparse/settings.h"

#include <limits>
#include <variant>

#include "base/limits.h"
#include "kernels/choice.h"

namespace sluice {
namespace {

const std::initializer_list<std::string_view> kRuleNames = {"sgd", "adagrad", "shared_adagrad",
                                                            "adam", "shared_adam"};

// One field of a SparseAccessor, and the closed range of its values.
struct Setting {
  std::string name;
  std::variant<int64_t*, bool*, double*, std::optional<double>*, SparseRule::Kind*> field;
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();

  std::optional<double> get() const {
    return std::visit([](const auto* value) -> std::optional<double> { return *value; }, field);
  }

  void set(double value) const {
    if (!(value >= least && value <= most)) {
      fail("{} is {}, but must be in [{}, {}]", name, value, least, most);
    }
    std::visit(
        [&]<class T>(T* target) {
          if constexpr (std::is_enum_v<T>) {
            *target = static_cast<T>(static_cast<int>(value));
          } else {
            *target = static_cast<T>(value);
          }
        },
        field);
  }

  AttributeKind kind() const {
    if (std::holds_alternative<SparseRule::Kind*>(field)) return AttributeKind::kString;
    const bool whole =
        std::holds_alternative<int64_t*>(field) || std::holds_alternative<bool*>(field);
    return whole ? AttributeKind::kInt : AttributeKind::kFloat;
  }

  std::optional<Attribute> attribute() const {
    const std::optional<double> value = get();
    if (!value) return std::nullopt;
    set(*value);
    if (kind() == AttributeKind::kString)
      return std::string(kRuleNames.begin()[static_cast<int>(*value)]);
    return kind() == AttributeKind::kInt ? Attribute(static_cast<int64_t>(*value))
                                         : Attribute(*value);
  }
};

std::vector<Setting> settings_of(SparseAccessor& a) {
  // Rules work in FLOAT32, in which a larger beta would round to 1, and a smaller divisor to 0.
  constexpr double kBelowOne = 0.9999999;
  constexpr double kAboveZero = 1e-30;
  constexpr double kFinite = 1e30;
  std::vector<Setting> all{
      {"width", &a.width, 0, limits::kEmbeddingWidth},
      {"embedx_threshold", &a.embedx_threshold},
      {"nonclk_coeff", &a.nonclk_coeff},
      {"click_coeff", &a.click_coeff},
      {"show_scale", &a.show_scale, 0, 1},
      {"admit_by_score", &a.admit_by_score, 0, 1},
      {"decay_rate", &a.decay_rate, 0, 1},
      {"delete_threshold", &a.delete_threshold},
      {"delete_after_unseen_days", &a.delete_after_unseen_days},
      {"base_threshold", &a.base_threshold},
      {"delta_threshold", &a.delta_threshold},
      {"delta_keep_days", &a.delta_keep_days},
  };
  for (SparseRule* rule : {&a.w, &a.embedding}) {
    const std::string prefix = rule == &a.w ? "w_" : "embedding_";
    all.push_back({prefix + "rule", &rule->kind, 0, SparseRule::kSharedAdam});
    all.push_back({prefix + "rate", &rule->rate, 0, kFinite});
    all.push_back({prefix + "initial_range", &rule->initial_range, 0, kFinite});
    all.push_back({prefix + "min_bound", &rule->min_bound});
    all.push_back({prefix + "max_bound", &rule->max_bound});
    all.push_back({prefix + "initial_g2sum", &rule->initial_g2sum, kAboveZero, kFinite});
    all.push_back({prefix + "beta1", &rule->beta1, 0, kBelowOne});
    all.push_back({prefix + "beta2", &rule->beta2, 0, kBelowOne});
    all.push_back({prefix + "epsilon", &rule->epsilon, kAboveZero, kFinite});
  }
  return all;
}

void check_rule_bounds(const SparseAccessor& accessor) {
  for (const SparseRule* rule : {&accessor.w, &accessor.embedding}) {
    if (rule->min_bound && rule->max_bound && *rule->min_bound > *rule->max_bound) {
      fail("a rule's min_bound, {}, is above its max_bound, {}", *rule->min_bound,
           *rule->max_bound);
    }
  }
}

}  // namespace

std::vector<AttributeSpec> accessor_specs() {
  SparseAccessor defaults;
  std::vector<AttributeSpec> specs;
  for (const Setting& setting : settings_of(defaults)) {
    specs.push_back({setting.name, setting.kind(), setting.attribute()});
  }
  return specs;
}

Attributes accessor_attributes(const SparseAccessor& accessor) {
  SparseAccessor given = accessor;
  SparseAccessor defaults;
  const std::vector<Setting> settings = settings_of(given);
  const std::vector<Setting> usual = settings_of(defaults);
  Attributes attributes;
  for (size_t i = 0; i < settings.size(); ++i) {
    if (settings[i].get() != usual[i].get())
      attributes[settings[i].name] = *settings[i].attribute();
  }
  return attributes;
}

SparseAccessor read_accessor(const CheckedAttributes& attrs) {
  SparseAccessor accessor;
  for (const Setting& setting : settings_of(accessor)) {
    const std::string& name = setting.name;
    if (!attrs.has(name)) continue;
    setting.set(setting.kind() == AttributeKind::kFloat ? attrs.real(name)
                : setting.kind() == AttributeKind::kInt ? static_cast<double>(attrs.integer(name))
                                                        : chosen(attrs, name, kRuleNames));
  }
  check_rule_bounds(accessor);
  return accessor;
}

std::pair<Tensor, Tensor> save_accessor(const SparseAccessor& accessor) {
  SparseAccessor copy = accessor;
  std::vector<std::string> names;
  std::vector<double> values;
  for (const Setting& setting : settings_of(copy)) {
    if (!setting.get()) continue;
    names.push_back(setting.name);
    values.push_back(*setting.get());
  }
  return {Tensor({std::ssize(names)}, names), Tensor({std::ssize(values)}, values)};
}

SparseAccessor restore_accessor(const Tensor& names, const Tensor& values) {
  if (names.count() != values.count()) fail("the saved settings of a sparse table are damaged");
  SparseAccessor accessor;
  const std::vector<Setting> settings = settings_of(accessor);
  for (int64_t i = 0; i < names.count(); ++i) {
    const std::string& name = names.values<std::string>()[i];
    const auto found = std::ranges::find(settings, name, &Setting::name);
    if (found == settings.end()) fail("a sparse table has no setting {}", quote(name));
    found->set(values.values<double>()[i]);
  }
  check_rule_bounds(accessor);
  return accessor;
}

}  // namespace sluice
