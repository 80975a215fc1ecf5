#include "language/running.h"

namespace sluice::language {
namespace {

TEST(Expressions, BindAsInGo) {
  EXPECT_EQ(run_main("a, b = 7, 2; print(a + b * 3, (a + b) * 3, a - b - 1, -a % b, a / b)"),
            "13 27 4 -1 3");
  EXPECT_EQ(run_main("a = 1; print(a < 2 || a > 5 && a == 9, !(a == 1), a - -1)"), "true false 2");
  EXPECT_EQ(run_main("x = [1, 5]; print(x > 0 & x < 3, x < 0 | x > 3)"),
            "[true, false] [false, true]");
  EXPECT_EQ(run_main("print([[1.0, 2], [3, 4]] @ [1.0, 1])"), "[3, 7]");
}

TEST(Expressions, ALineThatEndsInAnOperatorOrInsideBracketsGoesOn) {
  EXPECT_EQ(run_main("a = 1\nb = a +\n 2\nc = (a\n - 5)\nprint(b,\n c,\n)"), "3 -4");
}

TEST(Expressions, ArithmeticOnLiteralsTakesTheDtypeOfItsPlace) {
  EXPECT_EQ(run_main("x = FLOAT64(3); print(x * (1.0 / 3), UINT8(2) * (60 + 40), 7 / 2)"),
            "1 200 3");
  EXPECT_EQ(run_main("print(1_000_000, 0xff, .5, 1e3, FLOAT64(inf), -inf)"),
            "1000000 255 0.5 1000 inf -inf");
  EXPECT_TRUE(says(run_main("print(1 / 0)"), "t.sl:2:7: error"));
}

TEST(Expressions, AndAndOrSkipARightSideThatCouldFail) {
  EXPECT_EQ(run_main("x = [4]; i = 3; print(i < len(x) && x[i] > 0, i > 0 || 1 / (i - 3) > 0)"),
            "false true");
  EXPECT_EQ(run_main("x = [4]; ok = false; ok = !ok && x[0] == 4 && !ok; print(ok)"), "true");
}

TEST(Expressions, EqualTextsAreComputedApart) {
  EXPECT_EQ(run_main("c = make(channel<INT64>, 2); c <- 5; c <- 2; print(<-c - <-c)"), "3");
  EXPECT_EQ(run_main("`a + a` = 9; a = 1; print(a + a, `a + a`)"), "2 9");
}

TEST(Expressions, TensorsAreWrittenOutOrStacked) {
  EXPECT_EQ(run_main(R"(print([1, 2.5], UINT8([[1], [2]]), INT32[2, 2]{7}, BOOL[2]{true, false}))"),
            "[1, 2.5] [[1], [2]] [[7, 7], [7, 7]] [true, false]");
  EXPECT_EQ(run_main(R"(print(UINT8[2]{hex "01ff"}, ["a", "b"], len(INT64([]))))"),
            R"([1, 255] ["a", "b"] 0)");
  EXPECT_EQ(run_main("x = FLOAT64(0.1); print([x, 1], [[x, x], [2, x]])"),
            "[0.1, 1] [[0.1, 0.1], [2, 0.1]]");
}

TEST(Expressions, IndexesAndSlicesAreNumPys) {
  const std::string x = "x = [[1, 2, 3], [4, 5, 6]]\n";
  EXPECT_EQ(run_main(x + "print(x[1], x[1, 2], x[-1][0], x[:, 1], x[0, 1:], x[:1, ::2])"),
            "[4, 5, 6] 6 4 [2, 5] [2, 3] [[1, 3]]");
  EXPECT_EQ(run_main(x + "print(x[0, ::-1], x[:, [2, 0]], x[:], x[1, :])"),
            "[3, 2, 1] [[3, 1], [6, 4]] [[1, 2, 3], [4, 5, 6]] [4, 5, 6]");
  EXPECT_TRUE(says(run_main(x + "print(x[[0, 1], 0])"), "only the last index"));
}

TEST(Expressions, PartsCanBeAssignedWithoutChangingACopy) {
  EXPECT_EQ(run_main(R"(x = INT64[2, 3]{0}; y = x
                        x[0] = [1, 2, 3]; x[1, 2] = 9; x[1][0] += 4; x[:, 1] = [7, 8]
                        print(x, y))"),
            "[[1, 7, 3], [4, 8, 9]] [[0, 0, 0], [0, 0, 0]]");
  EXPECT_EQ(run_main("x = [1, 2, 3, 4]; x[1:3] = [0, 5]; x[0], x[3] = x[3], x[0]; print(x)"),
            "[4, 0, 5, 1]");
  EXPECT_EQ(run_main("x = [1, 2]; i = 0; i, x[i] = 1, 9; print(x, i)"), "[9, 2] 1");
  EXPECT_EQ(run_main("x = [1, 2]; i = 0; i, x[i] = two(); print(x, i)",
                     "func two() (INT64, INT64) { return 1, 9 }"),
            "[9, 2] 1");
}

TEST(Expressions, AScalarFillsThePartThatItIsAssignedTo) {
  EXPECT_EQ(run_main("x = FLOAT64[2, 3]{1}; x[0] = 5; y = x[0, 0] + 2; x[1, 1:] = y; print(x)"),
            "[[5, 5, 5], [1, 7, 7]]");
  EXPECT_EQ(run_main("w = [1.0, 2]; v = w * w; v[:1] = 0; print(gradients(reduce_sum(v), w))"),
            "[0, 4]");
}

TEST(Expressions, ASliceIsAssignedWhereItIsRead) {
  for (const std::string step : {"1", "2", "-1", "-3"}) {
    for (const std::string bounds : {"a:b:", "a::", ":b:"}) {
      const std::string slice = "[" + bounds + step + "]";
      EXPECT_EQ(run_main(R"(for a = INT32(-7); a < 8; a++ { for b = -7; b < 8; b++ {
                              x, y = range(0, 5), range(0, 5)
                              x)" +
                         slice + " = -1; y[y" + slice + R"(] = -1
                              if reduce_max(x != y) { print(a, b) }
                            } })"),
                "")
          << slice;
    }
  }
}

TEST(Expressions, OperatorsAndCastsKnowStrings) {
  EXPECT_EQ(run_main(R"(s = "né" + 'e\n'; s += "\x21"; print(s, len(s), s[1:3], s < "z"))"),
            "née\\n! 7 é true");
  EXPECT_EQ(run_main(R"(print(INT64("12") + 1, STRING(1.5) + "x", FLOAT64(["2", "0.5"])))"),
            "13 1.5x [2, 0.5]");
  EXPECT_EQ(run_main(R"(n, ok = try INT64("x"); print(n, ok, INT32(2.0 * n + 7)))"), "0 false 7");
}

TEST(Expressions, ListsAndMapsAreIndexedLikeTensors) {
  EXPECT_EQ(run_main(R"(l = make(list<INT64>); l = append(l, 3); l = append(l, 4); l[0] *= 2
                        print(len(l), l[0], l[-1]))"),
            "2 6 4");
  EXPECT_EQ(run_main(R"(m = make(map<STRING, INT64>); m["a"] = 2; m["b"]++; m["a"] += 3
                        print(len(m), m["a"], m["none"]); delete(m, "a"); print(total(m)))",
                     "func total(m map<STRING, INT64>) INT64 { return reduce_sum(map_values(m)) }"),
            "2 5 0; 1");
}

TEST(Expressions, ChannelsHaveALengthACapacityAndEquality) {
  EXPECT_EQ(run_main(R"(a = make(channel<>, 3); b = make(channel<>); c = a; a <- ()
                        print(len(a), cap(a), a == c, a != b, a != c))"),
            "1 3 true true false");
}

TEST(Calls, TakeNamedArgumentsAndDefaults) {
  const std::string f =
      "func f(a INT64, b FLOAT64 = 2, c INT64[2] = 5) (INT64, FLOAT64) {\n"
      "return a + c[1], b }";
  EXPECT_EQ(run_main("x, y = f(1); print(x, y); x, _ = f(c: [0, 7], a: 3); print(x); f(0)", f),
            "6 2; 10");
  EXPECT_TRUE(says(run_main("f(b: 1)", f), "needs a value for its param \"a\""));
  EXPECT_TRUE(says(run_main("f(1, a: 1)", f), "\"a\" is given twice"));
}

TEST(Calls, AFuncHidesAKernelOfItsName) {
  EXPECT_EQ(run_main("print(relu(-2), kernel relu(-2), call relu(1))",
                     "func relu(x INT64) INT64 { return x * 10 }"),
            "-20 0 10");
}

TEST(Calls, AKernelTakesAttributesAndGivesSeveralResults) {
  EXPECT_EQ(run_main("v, i = top_k([3, 9, 5], 2, largest: false); print(v, i)"), "[3, 5] [0, 2]");
  EXPECT_EQ(run_main("print(leaky_relu(-4.0, alpha: 2), cast(2.9, to: INT32), range(1, 4))"),
            "-8 2 [1, 2, 3]");
}

}  // namespace
}  // namespace sluice::language
