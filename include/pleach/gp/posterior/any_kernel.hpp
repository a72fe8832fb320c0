// A kernel with its type erased. A process uses every operation of a kernel matrix, so this way the
// matrix and the posteriors are compiled once for each scalar, and not again for each kernel.
#pragma once

#include <pleach/core/types.hpp>
#include <pleach/kernel.hpp>
#include <pleach/kernel/evaluation/pair_kernel.hpp>
#include <pleach/tree.hpp>

#include <functional>
#include <memory>
#include <string_view>
#include <tuple>

namespace pleach::detail {

/// The members of `Gram`, as virtual functions. The derivative comes ravelled.
template <class S>
struct AnyGram {
  virtual ~AnyGram() = default;
  [[nodiscard]] virtual Outputs outputs() const = 0;
  [[nodiscard]] virtual double entry_cost() const = 0;
  [[nodiscard]] virtual S at(Index i, Index j) const = 0;
  [[nodiscard]] virtual Matrix<S> dense(const Sweep&) const = 0;
  [[nodiscard]] virtual Matrix<S> product(const Matrix<S>&, bool, const Sweep&) const = 0;
  virtual Vector<double> derivative(const Weights<S>&, DerivativeParts, PointDerivatives&,
                                    const Sweep&) const = 0;
};

template <class K, class S>
struct AnyGramOf final : AnyGram<S> {
  Gram<K, S> gram;

  AnyGramOf(const K& kernel, const Inputs<S>& inputs) : gram(kernel, inputs) {}
  Outputs outputs() const override { return gram.outputs(); }
  double entry_cost() const override { return gram.entry_cost(); }
  S at(Index i, Index j) const override { return gram.at(i, j); }
  Matrix<S> dense(const Sweep& sweep) const override { return gram.dense(sweep); }
  Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const override {
    return gram.product(V, transposed, sweep);
  }
  Vector<double> derivative(const Weights<S>& W, DerivativeParts parts, PointDerivatives& out,
                            const Sweep& sweep) const override {
    return ravel<double>(gram.derivative(W, parts, out, sweep));
  }
};

/// A tree whose one leaf is the ravelled kernel. Make one with `erase_kernel`.
struct AnyKernel {
  template <class S>
  using MakeGram = std::function<std::shared_ptr<const AnyGram<S>>(const Inputs<S>&)>;

  struct Evaluators {
    std::tuple<MakeGram<float>, MakeGram<double>> grams{};
    std::function<PairKernel<double>(std::string_view operation, Index dim)> pairs{};
  };

  Vector<double> values;
  Static<std::shared_ptr<const Evaluators>> evaluators{};
};

/// The kernel, for points of type S and of double.
template <class S, class K>
AnyKernel erase_kernel(const K& kernel) {
  AnyKernel::Evaluators evaluators;
  const auto add = [&]<class T>(AnyKernel::MakeGram<T>& make) {
    make = [kernel](const Inputs<T>& inputs) {
      // Unlike make_shared, this compiles one control block for all kernels.
      return std::shared_ptr<const AnyGram<T>>(
          static_cast<const AnyGram<T>*>(new AnyGramOf<K, T>(kernel, inputs)));
    };
  };
  add(std::get<AnyKernel::MakeGram<double>>(evaluators.grams));
  if constexpr (std::is_same_v<S, float>) add(std::get<AnyKernel::MakeGram<S>>(evaluators.grams));
  evaluators.pairs = [kernel](std::string_view operation, Index dim) {
    return PairKernel<Deferred<double, K>>(operation, kernel, dim);
  };
  return {ravel<double>(kernel),
          {std::make_shared<const AnyKernel::Evaluators>(std::move(evaluators))}};
}

template <class S>
class Gram<AnyKernel, S, false> {
 public:
  Gram(const AnyKernel& kernel, const Inputs<S>& inputs)
      : gram_(std::get<AnyKernel::MakeGram<S>>((*kernel.evaluators)->grams)(inputs)) {}

  [[nodiscard]] Outputs outputs() const { return gram_->outputs(); }
  [[nodiscard]] double entry_cost() const { return gram_->entry_cost(); }
  [[nodiscard]] S at(Index i, Index j) const { return gram_->at(i, j); }
  [[nodiscard]] Matrix<S> dense(const Sweep& sweep) const { return gram_->dense(sweep); }
  [[nodiscard]] Matrix<S> product(const Matrix<S>& V, bool transposed, const Sweep& sweep) const {
    return gram_->product(V, transposed, sweep);
  }
  AnyKernel derivative(const Weights<S>& W, DerivativeParts parts, PointDerivatives& out,
                       const Sweep& sweep) const {
    return {gram_->derivative(W, parts, out, sweep)};
  }

 private:
  std::shared_ptr<const AnyGram<S>> gram_;
};

}  // namespace pleach::detail
