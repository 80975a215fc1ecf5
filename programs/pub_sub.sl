// A hub passes each message to those who have subscribed to its topic. Subscribers come and go while
// it runs: one leaves by closing its inbox.

func main() {
  joins = make(channel<STRING, channel<STRING>>)
  posts = make(channel<STRING, STRING>)
  scope {
    go hub(joins, posts)
    subscribe(joins, "dashboard", "weather", 2)
    subscribe(joins, "archive", "weather", 9)
    subscribe(joins, "scoreboard", "sport", 9)
    for _, sky = range ["rain", "sun", "snow"] { posts <- ("weather", sky) }
    posts <- ("sport", "2:1")
    close(posts)
  }
}

func subscribe(joins channel<STRING, channel<STRING>>, name, topic STRING, most INT64) {
  inbox = make(channel<STRING>)
  joins <- (topic, inbox)
  go subscriber {
    for message = range <-inbox counting i {
      print(name, "got", message)
      if i + 1 == most { break }
    }
    _ = close(inbox)
  }
}

func hub(joins channel<STRING, channel<STRING>>, posts channel<STRING, STRING>) {
  topics, inboxes = make(list<STRING>), make(list<channel<STRING>>)
  for {
    select {
    case topic, inbox = <-joins:
      topics, inboxes = append(topics, topic), append(inboxes, inbox)
    case topic, message, is_open = <-posts:
      if !is_open { break }
      for i = len(topics) - 1; i >= 0; i-- {
        if topics[i] != topic { continue }
        is_there = inboxes[i] <- copy(message)
        if !is_there { topics, inboxes = sequence_erase(topics, i), sequence_erase(inboxes, i) }
      }
    }
  }
  for _, inbox = range inboxes { _ = close(inbox) }
}
