# The workloads' own clock (see spans.py), and a server with a thread for each connection.
require 'socket'

SPANS = File.open(ENV.fetch('SPANS'), 'a').tap { |file| file.sync = true }

def now_ns = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def log_span(label, start_ns, end_ns)
  SPANS.write("#{label} #{Thread.current.native_thread_id} #{start_ns} #{end_ns}\n")
end

def serve(port)
  listener = TCPServer.new('127.0.0.1', port)
  loop do
    Thread.new(listener.accept) do |client|
      client.write("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n") while client.gets("\r\n\r\n")
    rescue SystemCallError
      client.close
    end
  end
end
