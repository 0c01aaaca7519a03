// java Post.java URL FILE: posts the file with the default HttpClient, sized and then chunked, and prints each status.
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Path;
import java.util.List;

public class Post {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newHttpClient();
        var sized = BodyPublishers.ofFile(Path.of(args[1]));
        for (var body : List.of(sized, BodyPublishers.fromPublisher(sized))) {
            var request = HttpRequest.newBuilder(URI.create(args[0])).POST(body).build();
            System.out.println(client.send(request, BodyHandlers.ofString()).statusCode());
        }
    }
}
