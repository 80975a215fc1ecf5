#include "language/running.h"

namespace sluice::language {
namespace {

TEST(Statements, AnAssignmentComputesEveryValueFirst) {
  EXPECT_EQ(run_main("a, b, c = 1, 2, 3; a, b, c = b, c, a; print(a, b, c)"), "2 3 1");
  EXPECT_EQ(run_file("func main() (a, b INT64) { a, b = 1, 2; return b, a }"), "a = 2; b = 1");
}

TEST(Statements, AChainOfElseIfMayBeLongerThanOpsNest) {
  std::string chain = "func name(n INT64) INT64 {\n";
  for (int i = 0; i < 40; ++i) {
    chain += "if n <= " + std::to_string(i) + " { x = " + std::to_string(100 + i) + " } else ";
  }
  chain += "{ x = -1 }\nreturn x\n}";
  EXPECT_EQ(run_main("print(name(0), name(17), name(39), name(40))", chain), "100 117 139 -1");
}

TEST(Statements, LoopsHaveGosForms) {
  EXPECT_EQ(run_main("for i = 5; i > 0; i -= 2 { print(i) }"), "5; 3; 1");
  EXPECT_EQ(run_main("for i = 0; i < 4; i++ { if i % 2 == 0 { continue }; print(i) }"), "1; 3");
  EXPECT_EQ(run_main("n = 1; for n < 9 { n *= 2 }; for { n++; break }; print(n)"), "17");
  EXPECT_EQ(run_main("more = true; for more { more = false; print(1) }; for range 2 { print(2) }"),
            "1; 2; 2");
}

TEST(Statements, ARangeGivesTheItemsThatItBeganWith) {
  EXPECT_EQ(run_main("x = [4, 5]; for i, v = range x { x[1] = 0; print(i, v) }"), "0 4; 1 5");
  EXPECT_EQ(run_main(R"(m = make(map<STRING, INT64[-1]>); m["b"] = [1]; m["a"] = [2, 3]
                        for k, v = range m { delete(m, k); print(k, v) })"),
            "b [1]; a [2, 3]");
}

TEST(Statements, AReceiveTakesOkIfThereIsAVariableForIt) {
  EXPECT_EQ(run_main(R"(c = make(channel<INT64, BOOL>, 3); c <- (1, false); c <- 2, true; close(c)
                        a, b = <-c; print(a, b); a, b, ok = <-c; print(a, b, ok)
                        ok = try <-c; print(ok))"),
            "1 false; 2 true true; false");
  EXPECT_EQ(run_main(R"(done = make(channel<>); close(done); _, ok = <-done
                        sent = done <- (); print(ok, sent, close(done)))"),
            "false false false");
}

TEST(Statements, ASendMovesUnlessItCopies) {
  const std::string made = "c = make(channel<INT64[2]>, 1); x = [1, 2]\n";
  EXPECT_EQ(run_main(made + "c <- copy(x); x[0] = 9; print(x, <-c)"), "[9, 2] [1, 2]");
  EXPECT_TRUE(says(run_main(made + "c <- x; print(x)"), "\"x\" is used after it was moved"));
}

TEST(Statements, ASelectHasEveryKindOfCase) {
  EXPECT_EQ(run_main(R"(all = make(list<channel<INT64>>)
                        for range 2 { all = append(all, make(channel<INT64>, 1)) }
                        all[0] <- 5
                        for turn = range 5 {
                          select prioritized {
                          case all[any i] <- turn + 10 if turn == 0: print("sent on", i)
                          case v, ok = <-all[any i]: print(i, v, ok)
                          default if turn == 3: print("nothing")
                          case after(1ms): print("late")
                          }
                        })"),
            "sent on 1; 0 5 true; 1 10 true; nothing; late");
}

TEST(Statements, AScopeContainsAFailure) {
  EXPECT_EQ(run_main(R"(ok, why = scope cancel { go { fail("no", 2 + 2) }; sleep(1e9 ms) }
                        print(ok, why); t = ticker(1 ms); print(<-t > 0))"),
            "false no 4; true");
}

TEST(Statements, LinksAndCollectivesWorkOnOneRank) {
  EXPECT_EQ(run_main(R"(out = link("l", to: 0, channel<INT64>, 2)
                        in = link("l", from: rank(), channel<INT64>, 2)
                        out <- 3; barrier("b")
                        print(all_reduce("r", <-in, reduction: MAX), all_gather("g", 1),
                              broadcast("c", 2, root: 0)))"),
            "3 [1] 2");
}

TEST(GoBodies, CaptureWhatTheyReadAsItWasWhenTheyStarted) {
  EXPECT_EQ(run_main(R"(c = make(channel<STRING>); s = "a"
                        go { go { c <- s + "!" } }
                        s = "b"; print(<-c, s))"),
            "a! b");
}

TEST(GoBodies, DoNotCaptureWhatTheyAssignFirst) {
  EXPECT_EQ(run_main(R"(for i = range 0 {}
                        x = [1.5]
                        scope { go {
                          for i = range 2 { print(i) }
                          if true { x = "text" } else { return }
                          print(x)
                        } })"),
            "0; 1; text");
  EXPECT_EQ(run_main("x = 4; scope { go { if false { x = 1 }; print(x) } }"), "4");
}

TEST(GoBodies, AWriteThatTheFuncWouldNotSeeIsRefused) {
  const std::string lost = "this assigns the go body's own copy of \"n\"";
  EXPECT_TRUE(says(run_main("n = 0; scope { go { n++ } }; print(n)"), lost));
  EXPECT_TRUE(says(run_main("n = 0; go { go { n = 1 } }; go { print(n) }"), lost));
  EXPECT_TRUE(says(run_file("func main() (n INT64) { n = 0; go { n = 1 } }"), lost));
  EXPECT_TRUE(says(run_main("n = 0; for range 2 { print(n); scope { go { n++ } } }"), lost));
  EXPECT_EQ(run_main("n = 0; for range 2 { scope { go { n++; print(n) } } }"), "1; 1");
  EXPECT_EQ(run_main("n = 0; scope { go { n++; print(n) } }; n = 5; print(n)"), "1; 5");
}

TEST(GoBodies, GetANumberIfTheirNameIsMissingOrTaken) {
  EXPECT_TRUE(says(run_main("scope { go {}; go { fail() } }"), "in block \"main.go2\""));
  EXPECT_TRUE(
      says(run_main("scope { go f {}; go f { fail() } }", "func f() {}"), "in block \"f_3\""));
}

TEST(GoBodies, TakeAResourceWithThem) {
  EXPECT_TRUE(says(run_main("m = make(map<INT64, INT64>); go { print(len(m)) }; print(len(m))"),
                   "a resource has one owner"));
}

}  // namespace
}  // namespace sluice::language
