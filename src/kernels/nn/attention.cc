#include "kernels/nn/attention.h"

#include <algorithm>

#include "kernels/nn/attention_scores.h"
#include "kernels/nn/common.h"
#include "kernels/nn/product_loops.h"

namespace sluice::dense {
namespace {

using enum AttentionForm::Factor;

// Short sequences take few rows at a time, so that a causal mask still saves work.
int64_t rows_at_once(int64_t queries) { return queries > 128 ? 48 : 32; }

// An odd number of cache lines, so that the rows spread over the cache's sets.
int64_t padded_row(int64_t size) { return round_up(size, 16) | 16; }

struct AttentionSpace {
  ScratchFloats keys, values, scores, gradient;
};

// A factor with a column for each key, which many rows are multiplied by.
class KeyColumns {
 public:
  KeyColumns(const Matrix<float>& matrix, int64_t depth, int64_t keys, int64_t rows,
             ScratchFloats& room)
      : matrix_(matrix), depth_(depth) {
    if (!matrix.transposed || rows <= 12) return;
    const ProductLoops& loops = product_loops(false);
    float* turned = room.take(depth * padded_row(keys));
    const Packing packing{matrix.data, matrix.stride, keys, depth, turned, padded_row(keys)};
    loops.pack_turned(&packing);
    matrix_ = {turned, packing.to_stride};
    unit_ = loops.lanes;
  }

  // The rows of `out` must be padded.
  void multiply_by(const Matrix<float>& left, const AttentionScores::Rows& rows, float* out,
                   int64_t stride, Workspace& workspace) const {
    multiply(Product<float>{{rows.count, round_up(rows.reach, unit_), depth_},
                            left.from(rows.first, 0),
                            matrix_,
                            out,
                            stride},
             workspace);
  }

 private:
  Matrix<float> matrix_;
  int64_t depth_;
  int64_t unit_ = 1;  // Columns can be read in whole multiples of this.
};

// One matrix of a result tensor. `layout` is used only to compute the elements' offsets.
struct Target {
  Target(Tensor& tensor, const MatrixStack& stack, const Shape& whole, int64_t head)
      : data(writable_elements<float>(tensor) + stack.offset(whole, head)),
        layout(stack.matrix(elements<float>(tensor), whole, head)) {}

  void clear(int64_t rows, int64_t columns) const {
    if (layout.transposed) std::swap(rows, columns);
    for (int64_t i = 0; i < rows; ++i) std::fill_n(data + i * layout.stride, columns, 0.F);
  }

  void store(int64_t row, const ProductSize& size, const Matrix<float>& a, const Matrix<float>& b,
             bool add, Workspace& workspace) const {
    float* out = data + (layout.at(row, 0) - layout.data);
    multiply(layout.transposed ? Product<float>{{size.columns, size.rows, size.depth},
                                                b.t(),
                                                a.t(),
                                                out,
                                                layout.stride,
                                                add}
                               : Product<float>{size, a, b, out, layout.stride, add},
             workspace);
  }

  float* data;
  Matrix<float> layout;
};

class Attention {
 public:
  Attention(const AttentionForm& form, KernelContext& context)
      : form_(form),
        context_(context),
        scores_(form, context),
        whole_(scores_.shape()),
        tensors_{&context.arg(0), &context.arg(1), &context.arg(scores_.next_arg())},
        stacks_{scores_.q, scores_.k, MatrixStack(tensors_[kV]->shape(), form.orders[kV])},
        stride_(padded_row(scores_.keys())),
        at_once_(rows_at_once(scores_.queries())) {}

  void forward() {
    constexpr int64_t kRowsOfAPiece = 192;
    if (!fits()) return;
    Shape shape = tensors_[kQ]->shape();
    shape[shape.rank() - 1] = stacks_[kV].columns();
    Tensor y = context_.allocate(DType::kFloat32, shape);
    const MatrixStack stack(shape, form_.orders[kQ]);
    const int64_t queries = scores_.queries(), parts = ceil_div(queries, kRowsOfAPiece);
    run_ranges(context_.host(), scores_.heads() * parts, work_of(std::min(queries, kRowsOfAPiece)),
               [&](int64_t begin, int64_t end, Workspace& workspace) {
                 const FlushDenormals flush;
                 for (int64_t piece = begin; piece < end; ++piece) {
                   const int64_t head = piece / parts, first = piece % parts * kRowsOfAPiece;
                   const Target out(y, stack, whole_, head);
                   const Matrix<float> v = factor(kV, head);
                   for_rows(head, first, std::min(queries, first + kRowsOfAPiece), workspace,
                            [&](const AttentionScores::Rows& rows, const Matrix<float>& p) {
                              out.store(rows.first, {rows.count, stack.columns(), rows.reach}, p, v,
                                        false, workspace);
                            });
                 }
               });
    context_.set(0, std::move(y));
  }

  void backward(const std::array<bool, 3>& wanted) {
    if (!fits()) return;
    tensors_[kGrad] = &context_.arg(scores_.next_arg() + 1);
    stacks_[kGrad] = MatrixStack(tensors_[kGrad]->shape(), form_.orders[kGrad]);
    const int rank = whole_.rank();
    if (stacks_[kGrad].shape() != splice(whole_, rank - 1, rank, {stacks_[kV].columns()})) return;
    std::array<Tensor, 3> out;
    for (const int i : {kQ, kK, kV}) {
      if (wanted[i]) out[i] = context_.allocate(DType::kFloat32, tensors_[i]->shape());
    }
    // Heads that share keys and values add to the same gradients, so they go to one piece.
    int64_t sharing = 1;
    for (int axis = rank - 3; axis >= 0; --axis) {
      if (stacks_[kK].shape()[axis] != whole_[axis] || stacks_[kV].shape()[axis] != whole_[axis]) {
        sharing = sub_shape(whole_, axis, rank - 2).count();
      }
    }
    run_ranges(context_.host(), scores_.heads() / sharing, 3 * work_of(sharing * scores_.queries()),
               [&](int64_t begin, int64_t end, Workspace& workspace) {
                 const FlushDenormals flush;
                 for (int64_t first = begin * sharing; first < end * sharing; first += sharing) {
                   for (int64_t head = first; head < first + sharing; ++head) {
                     for (const int i : {kK, kV}) {
                       if (wanted[i])
                         Target(out[i], stacks_[i], whole_, head)
                             .clear(stacks_[i].rows(), stacks_[i].columns());
                     }
                   }
                   for (int64_t head = first; head < first + sharing; ++head)
                     differentiate(head, out, workspace);
                 }
               });
    for (int i = 0, result = 0; i < 3; ++i) {
      if (wanted[i]) context_.set(result++, std::move(out[i]));
    }
  }

 private:
  bool fits() const {
    return scores_.fit() && tensors_[kV]->count() > 0 && stacks_[kV].rows() == scores_.keys() &&
           stacks_[kV].broadcasts_to(whole_);
  }

  double work_of(int64_t rows) const {
    return static_cast<double>(rows * scores_.keys()) *
           (4 + static_cast<double>(stacks_[kQ].columns() + stacks_[kV].columns()) / 16);
  }

  Matrix<float> factor(int which, int64_t head) const {
    return stacks_[which].matrix(elements<float>(*tensors_[which]), whole_, head);
  }

  // Gives `use` the probabilities of the rows, a few at a time.
  void for_rows(int64_t head, int64_t begin, int64_t end, Workspace& workspace,
                FunctionRef<void(const AttentionScores::Rows&, const Matrix<float>&)> use) const {
    auto& space = workspace.get<AttentionSpace>();
    const Matrix<float> q = factor(kQ, head);
    const KeyColumns k(factor(kK, head), stacks_[kQ].columns(), scores_.keys(), end - begin,
                       space.keys);
    float* scores = space.scores.take(std::min(at_once_, end - begin) * stride_);
    for (int64_t first = begin; first < end; first += at_once_) {
      const AttentionScores::Rows rows = scores_.rows(head, first, std::min(at_once_, end - first));
      k.multiply_by(q, rows, scores, stride_, workspace);
      scores_.to_probabilities(rows, scores, stride_);
      use(rows, {scores, stride_});
    }
  }

  void differentiate(int64_t head, std::array<Tensor, 3>& out, Workspace& workspace) const {
    auto& space = workspace.get<AttentionSpace>();
    const int64_t depth = stacks_[kQ].columns(), width = stacks_[kV].columns(),
                  queries = scores_.queries();
    const Matrix<float> q = factor(kQ, head), k = factor(kK, head), grad = factor(kGrad, head);
    const KeyColumns v(factor(kV, head).t(), width, scores_.keys(), queries, space.values);
    float* gradient = space.gradient.take(std::min(at_once_, queries) * stride_);
    std::array<std::optional<Target>, 3> targets;
    for (const int i : {kQ, kK, kV}) {
      if (out[i].has_value()) targets[i].emplace(out[i], stacks_[i], whole_, head);
    }
    const std::optional<Target>&of_q = targets[kQ], &of_k = targets[kK], &of_v = targets[kV];
    for_rows(head, 0, queries, workspace,
             [&](const AttentionScores::Rows& rows, const Matrix<float>& p) {
               const int64_t first = rows.first, count = rows.count, reach = rows.reach;
               if (of_v)
                 of_v->store(0, {reach, width, count}, p.t(), grad.from(first, 0), true, workspace);
               if (!of_q && !of_k) return;
               v.multiply_by(grad, rows, gradient, stride_, workspace);
               scores_.to_gradient(rows, p.data, gradient, stride_);
               const Matrix<float> slopes{gradient, stride_};
               if (of_q) of_q->store(first, {count, depth, reach}, slopes, k.t(), false, workspace);
               if (of_k)
                 of_k->store(0, {depth, reach, count}, q.from(first, 0).t(), slopes, true,
                             workspace);
             });
  }

  const AttentionForm& form_;
  KernelContext& context_;
  const AttentionScores scores_;
  const Shape& whole_;  // Of the scores.
  std::array<const Tensor*, 4> tensors_;
  std::array<MatrixStack, 4> stacks_;
  const int64_t stride_;  // Between rows of scores.
  const int64_t at_once_;
};

std::shared_ptr<const Kernel> attention_kernel_of(std::string name, std::vector<Type> results,
                                                  std::function<void(KernelContext&)> compute) {
  return std::make_shared<const Kernel>(Kernel{
      .name = std::move(name),
      .args = {{"operands", Role::kTensor, Count::kMany}},
      .infer = [results = std::move(results)](const InferContext&) { return results; },
      .compute = std::move(compute),
      .effects = Effects::kNone,
  });
}

}  // namespace

std::shared_ptr<const Kernel> attention_check_kernel(AttentionForm form) {
  return attention_kernel_of("attention_check", {DType::kBool},
                             [form = std::move(form)](KernelContext& c) {
                               if (AttentionScores(form, c).fit()) c.set(0, true);
                             });
}

std::shared_ptr<const Kernel> attention_kernel(AttentionForm form, Type result) {
  return attention_kernel_of(
      "attention", {std::move(result)},
      [form = std::move(form)](KernelContext& c) { Attention(form, c).forward(); });
}

std::shared_ptr<const Kernel> attention_gradient_kernel(AttentionForm form,
                                                        std::array<bool, 3> wanted,
                                                        std::vector<Type> results) {
  return attention_kernel_of(
      "attention_gradient", std::move(results),
      [form = std::move(form), wanted](KernelContext& c) { Attention(form, c).backward(wanted); });
}

}  // namespace sluice::dense
