# search.rb PORT: two threads compute without pause, beside those that serve requests.
require_relative '../../programs/span'

2.times do
  Thread.new do
    log_span('indexer', now_ns, 0)
    loop { (1..100_000).reduce { |sum, i| (sum + (i * i)) % 1009 } }
  end
end
serve(ARGV[0].to_i)
